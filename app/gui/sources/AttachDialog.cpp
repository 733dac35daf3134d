#include "app/gui/sources/AttachDialog.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QDialogButtonBox>
#include <QFile>
#include <QFontDatabase>

namespace halfwise {
namespace {

QByteArray contentOf(const std::string& path)
{
    QFile file(qt(path));
    return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

} // namespace

AttachDialog::AttachDialog(QWidget* parent) : QDialog(parent)
{
    setWindowTitle(tr("Attach a Model"));
    m_status->setTextFormat(Qt::PlainText);
    m_status->setForegroundRole(QPalette::PlaceholderText);
    m_status->setMinimumWidth(1);
    m_problem->setObjectName("problem");
    m_problem->setAccessibleName(tr("What went wrong"));
    m_problem->setReadOnly(true);
    m_problem->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    m_problem->setMinimumHeight(m_problem->fontMetrics().height() * 12);
    m_problem->hide();

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel);
    m_attach = buttons->addButton(tr("&Attach"), QDialogButtonBox::AcceptRole);
    m_attach->setObjectName("attachNow");
    QPushButton* byName = buttons->addButton(tr("By &Name Instead…"), QDialogButtonBox::ResetRole);
    byName->setObjectName("attachByName");
    byName->setToolTip(tr("For a model of Hugging Face or timm, or a .pt2 graph"));
    m_edit = buttons->addButton(tr("&Edit the Source"), QDialogButtonBox::ResetRole);
    for (QPushButton* other : {byName, m_edit, buttons->button(QDialogButtonBox::Cancel)})
        other->setAutoDefault(false); // or Return would go to one of them once Attach had been disabled
    connect(buttons, &QDialogButtonBox::accepted, this, &AttachDialog::attach);
    connect(buttons, &QDialogButtonBox::rejected, this, &AttachDialog::reject);
    connect(byName, &QPushButton::clicked, this, [this] { reject(), emit nameWanted(); });
    connect(m_edit, &QPushButton::clicked, this, [this] { emit editWanted(qt(m_written)); });

    auto* layout = new QVBoxLayout(this);
    layout->addWidget(m_form);
    layout->addWidget(m_status);
    layout->addWidget(m_problem, 1);
    layout->addStretch();
    layout->addWidget(buttons);

    connect(m_form, &AttachForm::filesChanged, this, &AttachDialog::readOutline);
    connect(&m_jobs, &JobQueue::busyChanged, this, &AttachDialog::refresh);
    connect(&m_jobs, &JobQueue::progressed, m_status,
            [this](double /*fraction*/, const QString& stage) { m_status->setText(stage + "…"); });
    connect(&m_jobs, &JobQueue::failed, m_problem, [this](const QString& message) {
        QPalette colors; // of the theme that is now in use
        colors.setColor(QPalette::Base, tinted(colors.base().color(), severityColor(Severity::Error), 0.1));
        m_problem->setPalette(colors);
        m_problem->setPlainText(message);
        m_problem->show();
    });
    refresh();
}

void AttachDialog::askFor(const std::string& code, const std::string& weights, const std::string& python)
{
    m_form->start(code, weights, python);
    open();
}

void AttachDialog::reject()
{
    m_jobs.cancel();
    QDialog::reject();
}

void AttachDialog::readOutline()
{
    if (attachment().code.empty())
        return;
    m_isCapturing = false;
    m_problem->hide();
    m_jobs.start(tr("Reading the code"), [this, wanted = attachment()](const Progress& progress) {
        return [this, outline = wanted.outline(progress)] {
            m_form->setOutline(outline);
            refresh();
        };
    });
}

std::function<bool()> AttachDialog::deferredIsEdited() const
{
    return [file = m_written == m_form->output() ? m_written : "", content = m_writtenContent] {
        return !file.empty() && QFile::exists(qt(file)) && contentOf(file) != content;
    };
}

void AttachDialog::attach()
{
    const Attachment wanted = attachment();
    const std::string output = m_form->output();
    std::optional<CaptureRequest> named;
    if (m_form->namesSource())
        named = {.source = wanted.code + ':' + wanted.maker,
                 .weights = wanted.weights,
                 .weightsSet = wanted.weightsSet,
                 .python = wanted.python};

    m_isCapturing = true;
    m_problem->hide();
    m_jobs.start(tr("Attaching"), [=, this, isEdited = deferredIsEdited()](const Progress& progress) {
        const std::optional<CaptureRequest> ready =
            !named && isEdited() ? CaptureRequest{.source = output + ":build", .python = wanted.python} : named;
        const CaptureRequest request = ready ? *ready : wanted.writeSource(output, progress);
        if (!ready)
            QMetaObject::invokeMethod(
                this, [=, this, content = contentOf(output)] { m_written = output, m_writtenContent = content; },
                Qt::QueuedConnection);
        return [this, model = locateModel(request, progress)] {
            if (isVisible()) {
                accept();
                emit captured(model);
            }
        };
    });
}

void AttachDialog::refresh()
{
    m_form->setEnabled(!(isBusy() && m_isCapturing));
    m_attach->setEnabled(!isBusy() && !attachment().code.empty());
    m_attach->setDefault(true);
    m_edit->setVisible(!m_written.empty());
    m_files.runInstead([this, isEdited = deferredIsEdited()] {
        return
            [this,
             text = isEdited()
                        ? tr("You have edited the source, so it is used as it is. To start afresh, name another file.")
                        : tr("Attaching writes these choices as a short Python file that is yours to edit, and runs "
                             "it.")] {
                if (!isBusy())
                    m_status->setText(text);
            };
    });
}

} // namespace halfwise
