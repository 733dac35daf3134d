#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Workflow.h"
#include "app/gui/training/CurvePlot.h"
#include "app/gui/training/RecipeBar.h"
#include "app/gui/training/StepPanel.h"

#include <QStackedLayout>

namespace halfwise {

/// Starts training runs, and shows their curves and steps.
class TrainingPanel : public QWidget
{
    Q_OBJECT

public:
    TrainingPanel(Document& document, Workflow& workflow, QWidget* parent = nullptr);

    /// With the settings that it shows.
    void train();
    /// As it shows it, or the usual one while the learning rate is no number.
    SnippetOptimizer optimizer() const;

signals:
    void saveRequested();

private:
    QWidget* buildResults();
    /// Puts the loss scale and the master weights into the plan. False, after a message, if it cannot.
    bool editPlan();
    void refresh();
    void showVerdict(const Trial& trial);

    Document& m_document;
    Workflow& m_workflow;
    RecipeBar* m_recipe = new RecipeBar;
    QPushButton* m_train = new QPushButton;
    QPushButton* m_save = new QPushButton;
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QStackedLayout* m_pages = new QStackedLayout;
    QLabel* m_advice = new QLabel;
    CurvePlot* m_norms = new CurvePlot(m_document, CurvePlot::Quantity::GradientNorm);
    CurvePlot* m_scales = new CurvePlot(m_document, CurvePlot::Quantity::Scale);
    StepPanel* m_steps = new StepPanel(m_document);
};

} // namespace halfwise
