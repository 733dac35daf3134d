#pragma once

#include "app/gui/controllers/running/TrainingController.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/training/CurvePlot.h"
#include "app/gui/training/PeakPlot.h"
#include "app/gui/training/RecipeBar.h"
#include "app/gui/training/StepPanel.h"
#include "app/gui/widgets/Banner.h"

#include <QStackedLayout>

namespace halfwise {

/// The Training page, which starts training runs and shows their curves and steps.
class TrainingPanel : public QWidget
{
    Q_OBJECT

public:
    TrainingPanel(WindowState& state, TrainingController& controller, QWidget* parent = nullptr);

    /// Starts a training run with the steps, optimiser and learning rate entered on the Training page.
    void train();
    /// Returns the optimiser entered on the Training page, or the default one if the entered learning rate is invalid.
    OptimizerSettings optimizer() const;

signals:
    void saveRequested();
    void snapshotRequested();

private:
    QWidget* buildResults();
    /// Copies the entered loss scale and master weights to the current plan. On failure, says why and returns false.
    bool editPlan();
    void refresh();
    void showVerdict(const TrainingRun& run);

    WindowState& m_state;
    TrainingController& m_controller;
    RecipeBar* m_recipe = new RecipeBar;
    QPushButton* m_train = new QPushButton;
    QToolButton* m_save = new QToolButton;
    QPushButton* m_snapshot = new QPushButton;
    Banner* m_refusal = new Banner(Banner::Closing::Never);
    Banner* m_verdict = new Banner(Banner::Closing::Never);
    QStackedLayout* m_pages = new QStackedLayout;
    QLabel* m_advice = new QLabel;
    QWidget* m_list = nullptr;
    PeakPlot* m_peaks = new PeakPlot(m_state.model, m_state.training, m_state.selection);
    CurvePlot* m_losses = new CurvePlot(m_state.model, m_state.training, CurvePlot::Quantity::Loss);
    CurvePlot* m_norms = new CurvePlot(m_state.model, m_state.training, CurvePlot::Quantity::GradientNorm);
    CurvePlot* m_scales = new CurvePlot(m_state.model, m_state.training, CurvePlot::Quantity::Scale);
    StepPanel* m_steps = new StepPanel(m_state);
};

} // namespace halfwise
