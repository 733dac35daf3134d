#pragma once

#include "core/report/TrainingReport.h"
#include "core/training/TrainingFindings.h"

namespace halfwise {

/// What the optimiser did to one parameter.
struct ParameterUpdate {
    std::size_t tensor = 0;
    DType dtype = DType::Fp32; ///< The dtype of the update, which is that of the master copy if there is one.
    UpdateCounts counts;
};

/// One training step, as the engine measured it.
struct MeasuredStep {
    StepSummary summary;
    const MeasuredPass& forward;
    std::set<std::size_t> harmless; ///< The module calls that overflow and still give the right result.
    const BackwardMeasurement& backward;
    const BackwardMeasurement* referenceBackward;
    /// The backward pass repeated at a loss scale of zero, if it made inf or NaN from a finite loss, and otherwise
    /// empty.
    const BackwardMeasurement& backwardAtZero;
    std::vector<ParameterUpdate> updates;
    BufferMeasurement buffers;
};

/// Turns each training step's measurements into its report, and keeps the findings and totals of the whole training
/// run.
class TrainingAnalysis
{
public:
    /// Starts the analysis of a training run. `start` is its initial outcome, with the device's name and the notes.
    TrainingAnalysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows,
                     const Recipe& recipe, TrainingOutcome start);

    TrainingStep add(const MeasuredStep& step);

    /// Returns true once inf or NaN has reached the weights. Later steps then add no findings.
    bool areWeightsNonFinite() const { return m_weightsAreNonFinite; }
    bool hasBrokenDown() const { return m_outcome.breakdown.has_value(); }

private:
    void judgeForward(const MeasuredStep& step, const std::vector<Finding>& findings);
    /// Adds the backward pass's findings. Returns true if the gradients hold inf or NaN that a lower loss scale would
    /// prevent.
    bool judgeBackward(const MeasuredStep& step, const GradientComparison& gradients);
    void judgeReference(const MeasuredStep& step);
    void judgeUpdates(const MeasuredStep& step);
    void addTotals(const StepDetail& detail, double scale);
    void blame(const Finding& cause);

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    std::vector<std::uint64_t> m_weightOverflows;
    Recipe m_recipe;
    TrainingOutcome m_outcome;
    TrainingFindings m_findings;
    ScaleAdvisor m_advisor;
    std::vector<ModuleTraining> m_totals;
    std::size_t m_step = 0;
    std::size_t m_skipsInARow = 0;
    bool m_weightsAreNonFinite = false;
    bool m_hasReferenceFailed = false;
};

} // namespace halfwise
