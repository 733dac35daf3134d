#pragma once

#include "core/report/TrainingReport.h"
#include "core/training/TrainingFindings.h"

namespace halfwise {

/// What the optimiser did to one parameter.
struct ParameterUpdate {
    std::size_t tensor = 0;
    DType dtype = DType::Fp32; ///< that it was updated in, which is that of its master copy if it has one
    UpdateCounts counts;
};

/// One step, as the engine measured it.
struct MeasuredStep {
    StepSummary summary;
    const MeasuredPass& forward;
    std::set<std::size_t> harmless; ///< the overflowing calls whose results are right all the same
    const BackwardMeasurement& backward;
    const BackwardMeasurement* referenceBackward;
    /// The backward pass again at a loss scale of zero, if it made inf or NaN from a finite loss. Otherwise empty.
    const BackwardMeasurement& backwardAtZero;
    std::vector<ParameterUpdate> updates;
    BufferMeasurement buffers;
};

/// Turns each step's measurements into its details, and keeps the findings and totals of the whole run.
class TrainingAnalysis
{
public:
    /// `start` holds the device and the notes.
    TrainingAnalysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows,
                     const Recipe& recipe, TrainingOutcome start);

    TrainingStep add(const MeasuredStep& step);

    /// Once inf or NaN is in the weights, nothing that follows is a cause.
    bool areWeightsSpoilt() const { return m_spoilt; }
    bool hasBrokenDown() const { return m_outcome.breakdown.has_value(); }

private:
    void judgeForward(const MeasuredStep& step, const std::vector<Finding>& findings);
    /// True if the gradients hold inf or NaN that a lower loss scale would prevent.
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
    bool m_spoilt = false;
    bool m_hasReferenceFailed = false;
};

} // namespace halfwise
