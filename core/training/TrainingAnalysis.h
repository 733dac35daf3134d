#pragma once

#include "core/report/TrainingReport.h"
#include "core/training/TrainingFindings.h"
#include "core/training/TrainingTotals.h"

namespace halfwise {

/// What the optimiser did to one parameter.
struct ParameterUpdate {
    std::size_t tensor = 0;
    DType dtype = DType::Fp32; ///< The dtype of the update, which is that of the master copy if there is one.
    UpdateCounts counts;
};

/// The passes over one batch of a training step, as the engine measured them.
struct MeasuredBatch {
    double loss;
    std::optional<double> referenceLoss;
    double lossScale;
    bool isSkipped; ///< True if the gradients so far make the loss scaler skip the step.
    const MeasuredPass& forward;
    std::set<std::size_t> harmless; ///< The module calls that overflow and still give the right result.
    const BackwardMeasurement& backward;
    const BackwardMeasurement* referenceBackward;
    /// The backward pass repeated at a loss scale of zero, if it made inf or NaN from a finite loss, and otherwise
    /// empty.
    const BackwardMeasurement& backwardAtZero;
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

    void addBatch(const MeasuredBatch& batch);
    /// Ends the step whose batches have been added.
    TrainingStep endStep(const StepSummary& summary, const std::vector<ParameterUpdate>& updates);

    /// Returns true once inf or NaN has reached the weights. Later steps then add no findings.
    bool areWeightsNonFinite() const { return m_weightsAreNonFinite; }
    bool hasBrokenDown() const { return m_outcome.breakdown.has_value(); }

private:
    void judgeForward(const MeasuredBatch& batch, const std::vector<Finding>& findings);
    /// Adds the backward pass's findings. Returns true if the gradients hold inf or NaN that a lower loss scale would
    /// prevent.
    bool judgeBackward(const MeasuredBatch& batch, const GradientComparison& gradients);
    void judgeReference(const MeasuredBatch& batch);
    void judgeUpdates(const std::vector<ParameterUpdate>& updates);
    void blame(const Finding& cause);

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    std::vector<std::uint64_t> m_weightOverflows;
    Recipe m_recipe;
    TrainingOutcome m_outcome;
    TrainingFindings m_findings;
    ScaleAdvisor m_advisor;
    TrainingTotals m_totals;
    StepDetail m_detail;              ///< Of the batches of the present step.
    bool m_gradientsAreFinite = true; ///< So far in the present step.
    bool m_needsLowerScale = false;   ///< True if a lower loss scale would have kept them finite.
    std::size_t m_step = 0;
    std::size_t m_skipsInARow = 0;
    bool m_weightsAreNonFinite = false;
    bool m_hasReferenceFailed = false;
};

} // namespace halfwise
