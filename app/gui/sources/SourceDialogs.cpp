#include "app/gui/sources/SourceDialogs.h"

#include "app/gui/Style.h"
#include "app/gui/sources/AttachDialog.h"
#include "app/gui/sources/SourceDialog.h"

#include <QInputDialog>

namespace halfwise {

SourceDialogs::SourceDialogs(QWidget& window, Document& document, Workflow& workflow, Consent consent)
    : m_window(window), m_document(document), m_workflow(workflow), m_consent(std::move(consent))
{
    connect(&workflow, &Workflow::componentWanted, this, &SourceDialogs::askForComponent);
    connect(&workflow, &Workflow::nameWanted, this, [this] { askForName(); });
    connect(&workflow, &Workflow::classWanted, this,
            [this](const CaptureRequest& request) { askForCode(request.source, request.weights); });
}

std::string SourceDialogs::bareWeights() const
{
    return m_document.tree() && !m_document.canRun() && !m_document.isRecord() ? m_document.model().file : "";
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
            m_workflow.setPython(request.python);
            if (areOpen(request.weights))
                m_workflow.attach(request);
            else
                m_consent([this, request] { m_workflow.open(request); });
        });
    }
    dialog->askFor(qt(weights), m_workflow.python(), !m_workflow.engine().empty());
}

void SourceDialogs::askForCode(const std::string& code, const std::string& weights)
{
    auto* dialog = m_window.findChild<AttachDialog*>();
    if (!dialog) {
        dialog = new AttachDialog(&m_window);
        connect(dialog, &AttachDialog::nameWanted, this, [this, dialog] { askForName(dialog->attachment().weights); });
        connect(dialog, &AttachDialog::editWanted, &m_workflow, &Workflow::edit);
        connect(dialog, &AttachDialog::captured, this, [this, dialog](const Model& model) {
            const Attachment attachment = dialog->attachment();
            m_workflow.setPython(attachment.python);
            if (areOpen(attachment.weights))
                m_workflow.showOwnModel(model, attachment.weightsSet);
            else
                m_consent([this, model] { m_workflow.showOwnModel(model, std::nullopt); });
        });
    }
    dialog->askFor(code, weights.empty() ? bareWeights() : weights, m_workflow.python());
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
        m_workflow.open(request);
    });
    dialog->open();
}

} // namespace halfwise
