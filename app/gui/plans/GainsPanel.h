#pragma once

#include "app/gui/Workflow.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPushButton>

namespace halfwise {

/// What the plan gains in time and memory, beside fp32 and autocast.
class GainsPanel : public QWidget
{
    Q_OBJECT

public:
    GainsPanel(Document& document, Workflow& workflow, QWidget* parent = nullptr);

signals:
    void measureRequested();

private:
    void showReport();
    void refresh();

    Document& m_document;
    Workflow& m_workflow;
    QPushButton* m_measure = new QPushButton;
    QLabel* m_hint = new QLabel;
    QVBoxLayout* m_layout = new QVBoxLayout(this);
    QWidget* m_results = nullptr;
};

} // namespace halfwise
