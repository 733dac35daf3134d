#include "app/gui/sources/SourceDialogs.h"

#include "app/gui/sources/AttachDialog.h"
#include "app/gui/sources/SourceDialog.h"
#include "app/gui/sources/TaskDialogs.h"
#include "app/gui/widgets/Style.h"

#include <QInputDialog>

namespace halfwise {
namespace {

/// Opens the window's one dialog of this class. `start` gets it each time that the user accepts it.
template <class Dialog, class Start>
Dialog& openTaskDialog(QWidget& window, const QObject& receiver, const Start& start)
{
    auto* dialog = window.findChild<Dialog*>();
    if (!dialog) {
        dialog = new Dialog(&window);
        QObject::connect(dialog, &QDialog::accepted, &receiver, [=] { start(*dialog); });
    }
    dialog->open();
    return *dialog;
}

} // namespace

SourceDialogs::SourceDialogs(QWidget& window, WindowState& state, Controllers& controllers, Consent consent)
    : m_window(window), m_state(state), m_opening(controllers.opening), m_attaching(controllers.attaching),
      m_watching(controllers.watching), m_files(controllers.files), m_consent(std::move(consent))
{
    connect(&m_opening, &OpeningController::componentWanted, this, &SourceDialogs::askForComponent);
    connect(&controllers.engine, &EngineController::nameWanted, this, [this] { askForName(); });
    connect(&m_opening, &OpeningController::classWanted, this,
            [this](const CaptureRequest& request) { askForCode(request.source, request.weights); });
}

std::string SourceDialogs::bareWeights() const
{
    return m_state.model.isBareCheckpoint() ? m_state.model.model().file : "";
}

void SourceDialogs::attachOrOpen(const std::string& weights, const std::function<void()>& attach,
                                 const std::function<void()>& open)
{
    m_files.run([=, this, bare = bareWeights()] {
        std::error_code ignored;
        return [=, this, areOpen = std::filesystem::equivalent(weights, bare, ignored)] {
            areOpen ? attach() : m_consent(open);
        };
    });
}

void SourceDialogs::askForName(const std::string& weights)
{
    auto* dialog = m_window.findChild<SourceDialog*>();
    if (!dialog) {
        dialog = new SourceDialog(&m_window);
        connect(dialog, &QDialog::accepted, this, [this, dialog] {
            const CaptureRequest request = dialog->request();
            m_state.settings.setPython(request.python);
            attachOrOpen(
                request.weights, [this, request] { m_attaching.attach(request); },
                [this, request] { m_opening.open(request); });
        });
    }
    dialog->askFor(qt(weights), m_state.settings.python(), !m_state.settings.engine().empty());
}

void SourceDialogs::askForCode(const std::string& code, const std::string& weights)
{
    auto* dialog = m_window.findChild<AttachDialog*>();
    if (!dialog) {
        dialog = new AttachDialog(&m_window);
        connect(dialog, &AttachDialog::nameWanted, this, [this, dialog] { askForName(dialog->attachment().weights); });
        connect(dialog, &AttachDialog::editWanted, &m_attaching, &AttachController::edit);
        connect(dialog, &AttachDialog::captured, this, [this, dialog](const Model& model) {
            const Attachment attachment = dialog->attachment();
            m_state.settings.setPython(attachment.python);
            attachOrOpen(
                attachment.weights, [=, this] { m_attaching.showCaptured(model, attachment.weightsSet); },
                [=, this] { m_attaching.showCaptured(model, std::nullopt); });
        });
    }
    dialog->askFor(code, weights.empty() ? bareWeights() : weights, m_state.settings.python());
}

void SourceDialogs::askToWatch()
{
    openTaskDialog<WatchDialog>(m_window, *this, [this](const WatchDialog& dialog) {
        m_state.settings.setPython(dialog.script().python);
        m_consent([this, script = dialog.script()] { m_watching.watch(script); });
    }).setPython(m_state.settings.python());
}

void SourceDialogs::askToFit()
{
    openTaskDialog<FitDialog>(m_window, *this, [this](const FitDialog& dialog) {
        CaptureRequest request = dialog.request();
        request.python = m_state.settings.python();
        m_consent([this, request, bytes = dialog.maxBytes(), rounding = dialog.rounding()] {
            m_opening.openToFit(request, bytes, rounding);
        });
    });
}

void SourceDialogs::askToDiff()
{
    openTaskDialog<DiffDialog>(m_window, *this, [this](const DiffDialog& dialog) {
        m_consent([this, first = dialog.first(), second = dialog.second()] { m_opening.openToDiff(first, second); });
    });
}

void SourceDialogs::askForComponent(const CaptureRequest& pipeline, const QStringList& components)
{
    auto* dialog = new QInputDialog(&m_window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(tr("Open a Component"));
    dialog->setLabelText(tr("This is a diffusers pipeline. Which of its models do you want to open?"));
    dialog->setOption(QInputDialog::UseListViewForComboBoxItems);
    dialog->setComboBoxItems(components);
    dialog->setOkButtonText(tr("Open"));
    connect(dialog, &QInputDialog::textValueSelected, this, [this, pipeline](const QString& component) {
        CaptureRequest request = pipeline;
        request.component = component.toStdString();
        m_opening.open(request);
    });
    dialog->open();
}

} // namespace halfwise
