#pragma once

#include "app/gui/controllers/running/QualityController.h"
#include "app/gui/quality/MeasureBar.h"
#include "app/gui/widgets/Banner.h"
#include "app/gui/widgets/SampleViews.h"

#include <QTableWidget>

namespace halfwise {

/// The Quality page: the plan's metrics on all the data beside the reference's, and the samples whose answer changed.
class QualityPanel : public QWidget
{
    Q_OBJECT

public:
    QualityPanel(WindowState& state, QualityController& controller, QWidget* parent = nullptr);

    void evaluate();

private:
    QWidget* buildDetails();
    void showReport();
    void showMetrics(const EvaluationReport& report);
    void showSample();
    /// Updates the verdict and the buttons, which also depend on the plan and on the running job.
    void refresh();

    WindowState& m_state;
    QualityController& m_controller;
    QPushButton* m_evaluate = new QPushButton;
    MeasureBar* m_measure = new MeasureBar;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QLabel* m_advice = new QLabel;
    QWidget* m_results = new QWidget;
    QTableWidget* m_metrics = new QTableWidget;
    QLabel* m_notes;
    QWidget* m_changes = nullptr;
    SampleTable* m_table = new SampleTable(true);
    SampleView* m_view = new SampleView;
    QTextBrowser* m_reference = new QTextBrowser;
    QTextBrowser* m_plan = new QTextBrowser;
    QPushButton* m_watch = new QPushButton;
};

} // namespace halfwise
