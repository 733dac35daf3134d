#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/training/HeadroomMap.h"
#include "app/gui/widgets/findings/FindingsList.h"
#include "app/gui/widgets/plots/CountPlot.h"
#include "app/gui/widgets/plots/RangePlot.h"

#include <QSpinBox>
#include <QTabWidget>

namespace halfwise {

/// Shows the selected training run's findings and headroom, and the activations and gradients of its chosen step.
class StepPanel : public QTabWidget
{
    Q_OBJECT

public:
    explicit StepPanel(WindowState& state, QWidget* parent = nullptr);

    /// Reveals the chosen training step: switches from the Findings tab, which is the same for all, to Activations.
    void showStep();
    /// Selects the finding's training step and module, and shows the tab of its pass: Activations or Gradients.
    void showPlaceOf(const Finding& finding);
    Plot& headroomMap() const { return *m_headroom; }

signals:
    void trainingFixRequested(halfwise::TrainingFix fix, const halfwise::Finding& finding);

private:
    void refresh();
    void listFindings(const TrainingReport* report);

    WindowState& m_state;
    RunReport m_forward; ///< The chosen training step's forward pass, as a report for the plots.
    FindingsList* m_findings = new FindingsList(m_state.model, m_state.selection);
    HeadroomMap* m_headroom = new HeadroomMap(m_state.model, m_state.training, m_state.selection);
    RangePlot* m_ranges = new RangePlot(m_state.model, m_state.run, m_state.selection);
    CountPlot* m_counts = new CountPlot(m_state.model, m_state.run, m_state.selection);
    QSpinBox* m_step = new QSpinBox;
};

} // namespace halfwise
