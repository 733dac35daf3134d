#include "app/gui/setup/SetUpBar.h"

#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/Style.h"
#include "app/process/Installation.h"
#include "app/process/SetUp.h"

#include <QBoxLayout>
#include <QProgressBar>

namespace halfwise {

SetUpBar::SetUpBar(const SettingsState& settings, QWidget* parent)
    : QWidget(parent), m_settings(settings), m_banner(new Banner(Banner::Closing::Never)), m_bar(new QProgressBar)
{
    m_bar->setTextVisible(false);
    m_bar->setAccessibleName(tr("The engine's set-up"));
    m_bar->setFixedHeight(fontMetrics().height() / 2);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(0);
    layout->addWidget(m_banner);
    layout->addWidget(m_bar);
    setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Maximum);
    hide();

    connect(&m_jobs, &JobQueue::cancelled, this, [this] {
        offer(
            tr("The engine's set-up is paused. Checkpoints open and export without it, and running a model needs it."),
            severityColor(Severity::Note), tr("Resume"));
    });
    connect(&m_jobs, &JobQueue::failed, this,
            [this](const QString& message) { offer(message, severityColor(Severity::Error), tr("Try Again")); });
    connect(&m_jobs, &JobQueue::progressed, this, &SetUpBar::showProgress);
    connect(&m_poll, &QTimer::timeout, this, [this] {
        m_files.run([this] {
            return [this, isDone = !isPending(Part::Engine)] {
                if (!isDone || !m_poll.isActive())
                    return;
                m_poll.stop();
                hide();
            };
        });
    });
    // Queued, since the command line's --engine is set after the window is made.
    connect(&settings, &SettingsState::engineChanged, this, &SetUpBar::examine, Qt::QueuedConnection);
    QTimer::singleShot(0, this, &SetUpBar::examine);
}

void SetUpBar::examine()
{
    m_files.run([this] {
        return [this, pending = isPending(Part::Engine), installed = isInstalled()] {
            m_isInstalled = installed;
            act(pending);
        };
    });
}

void SetUpBar::act(bool isEnginePending)
{
    if (!m_settings.engine().empty() || m_jobs.isBusy() || !isHidden())
        return;
    if (isEnginePending) {
        start();
    } else if (m_isInstalled) {
        m_jobs.start({}, [this](const Progress& progress) {
            return [this, lacks = lacksPyTorch(progress)] {
                if (lacks)
                    offer(tr("Running a model needs PyTorch, a download of about 3 GB into your cache. Checkpoints "
                             "open and export without it."),
                          severityColor(Severity::Note), tr("Install PyTorch"));
            };
        });
    }
}

void SetUpBar::start()
{
    m_poll.stop();
    m_bar->show();
    show();
    m_jobs.start(tr("Setting up"), [this](const Progress& progress) {
        isInstalled() ? installPyTorch(progress) : provide(Part::Engine, progress);
        return [this] { hide(); };
    });
}

void SetUpBar::offer(const QString& text, const QColor& color, const QString& action)
{
    m_banner->display(text, color, action, [this] { start(); });
    m_bar->hide();
    show();
    if (!m_isInstalled)
        m_poll.start(std::chrono::seconds(1));
}

void SetUpBar::showProgress(double fraction, const QString& stage)
{
    constexpr int kSteps = 1000;
    if (stage.isEmpty())
        return;
    m_bar->setRange(0, fraction <= 0 ? 0 : kSteps); // the first files take long, and an empty bar would seem stuck
    m_bar->setValue(qRound(fraction * kSteps));
    m_banner->display(
        tr("%1… Models can run once the set-up ends. You can already open, inspect and export checkpoints.").arg(stage),
        severityColor(Severity::Note), tr("Cancel"), [this] { m_jobs.cancel(); });
}

} // namespace halfwise
