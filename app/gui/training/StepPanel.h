#pragma once

#include "app/gui/plots/CountPlot.h"
#include "app/gui/plots/RangePlot.h"
#include "app/gui/results/FindingsList.h"

#include <QSpinBox>
#include <QTabWidget>

namespace halfwise {

/// The current training run's findings, and the activations and gradients of its chosen step.
class StepPanel : public QTabWidget
{
    Q_OBJECT

public:
    explicit StepPanel(Document& document, QWidget* parent = nullptr);

    /// Turns from the findings, which are the same for every step, to the step's activations.
    void showStep();
    /// Chooses the finding's step and module, and turns to the page of its phase.
    void showPlaceOf(const Finding& finding);

signals:
    void trainingFixRequested(halfwise::TrainingFix fix);

private:
    void refresh();
    void listFindings(const TrainingReport* report);

    Document& m_document;
    RunReport m_forward; ///< the chosen step's pass
    FindingsList* m_findings = new FindingsList(m_document);
    RangePlot* m_ranges = new RangePlot(m_document);
    CountPlot* m_counts = new CountPlot(m_document);
    QSpinBox* m_step = new QSpinBox;
};

} // namespace halfwise
