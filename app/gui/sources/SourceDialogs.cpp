#include "app/gui/sources/SourceDialogs.h"

#include "app/gui/sources/AttachDialog.h"
#include "app/gui/sources/SourceDialog.h"
#include "app/gui/widgets/Style.h"

#include <QInputDialog>

namespace halfwise {

SourceDialogs::SourceDialogs(QWidget& window, WindowState& state, Controllers& controllers, Consent consent)
    : m_window(window), m_state(state), m_opening(controllers.opening), m_attaching(controllers.attaching),
      m_consent(std::move(consent))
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

bool SourceDialogs::areOpen(const std::string& weights) const
{
    std::error_code ignored;
    return std::filesystem::equivalent(weights, bareWeights(), ignored);
}

void SourceDialogs::askForName(const std::string& weights)
{
    auto* dialog = m_window.findChild<SourceDialog*>();
    if (!dialog) {
        dialog = new SourceDialog(&m_window);
        connect(dialog, &QDialog::accepted, this, [this, dialog] {
            const CaptureRequest request = dialog->request();
            m_state.settings.setPython(request.python);
            if (areOpen(request.weights))
                m_attaching.attach(request);
            else
                m_consent([this, request] { m_opening.open(request); });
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
            if (areOpen(attachment.weights))
                m_attaching.showCaptured(model, attachment.weightsSet);
            else
                m_consent([this, model] { m_attaching.showCaptured(model, std::nullopt); });
        });
    }
    dialog->askFor(code, weights.empty() ? bareWeights() : weights, m_state.settings.python());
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
