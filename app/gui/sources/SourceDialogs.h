#pragma once

#include "app/gui/Workflow.h"

#include <QWidget>

namespace halfwise {

/// Shows the dialogs that name a model, and hands their answers to the workflow. They are kept, so that a mistyped name
/// can be mended.
class SourceDialogs : public QObject
{
    Q_OBJECT

public:
    /// Runs an action once the user has agreed to lose any unsaved work.
    using Consent = std::function<void(const std::function<void()>&)>;

    SourceDialogs(QWidget& window, Document& document, Workflow& workflow, Consent consent);

    /// For any model, or for the one that `weights` belong to.
    void askForName(const std::string& weights = {});
    /// For the user's own class. Open weights that have no model yet are its checkpoint.
    void askForCode(const std::string& code = {}, const std::string& weights = {});

private:
    void askForComponent(const CaptureRequest& pipeline, const QStringList& components);
    /// Empty unless the document is a checkpoint with no model.
    std::string bareWeights() const;
    bool areOpen(const std::string& weights) const;

    QWidget& m_window;
    Document& m_document;
    Workflow& m_workflow;
    Consent m_consent;
};

} // namespace halfwise
