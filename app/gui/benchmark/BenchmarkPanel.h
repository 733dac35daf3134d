#pragma once

#include "app/gui/controllers/running/ComparisonController.h"
#include "app/gui/state/BenchmarkState.h"
#include "app/gui/state/plan/PlanState.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPushButton>

namespace halfwise {

/// The Time and Memory page, which shows the plan's benchmark beside those of fp32 and autocast.
class BenchmarkPanel : public QWidget
{
    Q_OBJECT

public:
    BenchmarkPanel(const ModelState& modelState, const PlanState& plan, const BenchmarkState& benchmark,
                   ComparisonController& controller, QWidget* parent = nullptr);

signals:
    void measureRequested();

private:
    void showReport();
    void refresh();

    const ModelState& m_modelState;
    const PlanState& m_plan;
    const BenchmarkState& m_benchmark;
    ComparisonController& m_controller;
    QPushButton* m_measure = new QPushButton;
    QLabel* m_hint = new QLabel;
    QVBoxLayout* m_layout = new QVBoxLayout(this);
    QWidget* m_results = nullptr;
};

} // namespace halfwise
