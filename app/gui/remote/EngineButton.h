#pragma once

#include "app/gui/Workflow.h"
#include "app/gui/remote/EngineDialog.h"

#include <QToolButton>

namespace halfwise {

/// Says in the status bar where the open model runs. A click asks for another engine.
class EngineButton : public QToolButton
{
    Q_OBJECT

public:
    EngineButton(Document& document, Workflow& workflow, QWidget* parent = nullptr);

private:
    void refresh();
    void ask(const QString& command);

    Document& m_document;
    Workflow& m_workflow;
    EngineDialog* m_dialog = nullptr;
};

} // namespace halfwise
