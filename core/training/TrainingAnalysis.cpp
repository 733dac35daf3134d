#include "core/training/TrainingAnalysis.h"

#include "core/analysis/Analysis.h"
#include "core/training/Origins.h"

namespace halfwise {

TrainingAnalysis::TrainingAnalysis(const ModuleTree& tree, const Resolution& resolution,
                                   std::vector<std::uint64_t> weightOverflows, const Recipe& recipe,
                                   TrainingOutcome start)
    : m_tree(tree), m_resolution(resolution), m_weightOverflows(std::move(weightOverflows)), m_recipe(recipe),
      m_outcome(std::move(start)), m_findings(tree, m_recipe)
{
}

void TrainingAnalysis::addBatch(const MeasuredBatch& batch)
{
    RunReport forward;
    Analysis analysis(m_tree, m_resolution, m_weightOverflows);
    analysis.add(batch.forward, batch.harmless, {});
    analysis.finish(forward);
    const GradientComparison gradients =
        compareGradients(m_tree, batch.forward, batch.backward, batch.referenceBackward, batch.lossScale, m_advisor);
    for (ModuleTraining& module : m_detail.backward) // the parameters' gradients include those of earlier batches
        module.parameters = {};
    m_detail.merge({std::move(forward.modules), gradients.modules});

    if (!m_weightsAreNonFinite && m_gradientsAreFinite) {
        judgeForward(batch, forward.findings);
        m_needsLowerScale = judgeBackward(batch, gradients);
        m_gradientsAreFinite = areGradientsFinite(batch.backward);
    }
    judgeReference(batch);
}

TrainingStep TrainingAnalysis::endStep(const StepSummary& summary, const std::vector<ParameterUpdate>& updates)
{
    StepDetail detail = std::exchange(m_detail, {});
    for (const ParameterUpdate& update : updates)
        detail.backward[m_tree.ownerOf(update.tensor)].updates.merge(update.counts);
    m_skipsInARow = summary.skipped ? m_skipsInARow + 1 : 0;
    if (!m_weightsAreNonFinite && m_gradientsAreFinite) {
        m_totals.add(detail, summary.lossScale);
        judgeUpdates(updates);
    }
    m_weightsAreNonFinite = m_weightsAreNonFinite || (!std::exchange(m_gradientsAreFinite, true) && !summary.skipped);
    m_outcome.findings =
        m_findings.all({std::exchange(m_needsLowerScale, false) ? m_skipsInARow : 0, m_step, summary.lossScale});
    m_outcome.advice = m_advisor.advice();
    m_outcome.modules = m_totals.modules(m_tree);
    ++m_step;
    return {summary, std::move(detail), m_outcome};
}

void TrainingAnalysis::judgeForward(const MeasuredBatch& batch, const std::vector<Finding>& findings)
{
    std::vector<Finding> dated;
    for (const Finding& finding : findings)
        dated.push_back(m_findings.addForward(finding, m_step));
    if (!std::isfinite(batch.loss)) {
        blame(m_findings.explainNonFiniteLoss(batch.forward, dated, m_step));
        return;
    }
    for (const BufferOverflow& buffer : batch.buffers.overflows)
        m_findings.addBufferOverflow(buffer, m_resolution.tensors[buffer.tensor], m_step);
    m_findings.setBufferLags(batch.buffers.lags, m_resolution, m_step);
}

bool TrainingAnalysis::judgeBackward(const MeasuredBatch& batch, const GradientComparison& gradients)
{
    if (std::isfinite(batch.loss))
        m_advisor.noteStep(batch.lossScale, areGradientsFinite(batch.backward));
    if (areGradientsFinite(batch.backward)) {
        m_findings.addUnderflows(gradients, batch.lossScale, m_step);
        for (const GradientFault& fault : gradients.cancellations)
            m_findings.addCancellation(fault, m_step);
        return false;
    }
    if (!std::isfinite(batch.loss) || !gradients.firstNonFinite)
        return false;

    const GradientFault& first = *gradients.firstNonFinite;
    const std::optional<GradientFault> atAnyScale =
        firstNonFiniteGradient(m_tree, batch.forward.program, batch.backwardAtZero);
    const bool isFirstAtAnyScale = atAnyScale && atAnyScale->step == first.step;
    Finding cause = m_findings.addNonFiniteGradient(first, batch.lossScale, isFirstAtAnyScale, m_step);
    if (atAnyScale) {
        m_advisor.noteFailureAtAnyScale();
        if (!isFirstAtAnyScale) // the scale's own overflow hides it for now
            m_findings.addNonFiniteGradient(*atAnyScale, batch.lossScale, true, m_step);
        const std::optional<std::size_t> origin = overflowReaching(batch.forward, atAnyScale->step);
        if (origin && batch.harmless.contains(batch.forward.program.steps[*origin].call))
            cause = m_findings.addOverflowInDerivative(batch.forward, *origin, *atAnyScale, m_step);
    }
    if (!batch.isSkipped)
        blame(cause);
    return !atAnyScale;
}

void TrainingAnalysis::judgeReference(const MeasuredBatch& batch)
{
    if (m_hasReferenceFailed || !batch.referenceBackward)
        return;
    const MeasuredPass reference{*batch.forward.referenceProgram, *batch.forward.referenceSteps};
    if (!std::isfinite(batch.referenceLoss.value_or(0)))
        m_findings.addNonFiniteReferenceLoss(reference, m_step);
    else if (const auto fault = firstNonFiniteGradient(m_tree, reference.program, *batch.referenceBackward))
        m_findings.addNonFiniteReferenceGradient(*fault, m_step);
    else
        return;
    m_hasReferenceFailed = true;
}

void TrainingAnalysis::judgeUpdates(const std::vector<ParameterUpdate>& updates)
{
    std::map<std::size_t, DType> coarsest; // by module
    for (const ParameterUpdate& update : updates) {
        const std::size_t module = m_tree.ownerOf(update.tensor);
        DType& dtype = coarsest.try_emplace(module, update.dtype).first->second;
        dtype = isHalf(dtype) ? dtype : update.dtype;
        if (update.counts.nonFinite + update.counts.stalled == 0)
            continue;
        const Finding finding = m_findings.addNonFiniteUpdate(module, update.dtype, m_resolution.tensors[update.tensor],
                                                              update.counts, m_step);
        if (update.counts.nonFinite > 0) {
            blame(finding);
            m_weightsAreNonFinite = true;
        }
    }
    for (const auto& [module, dtype] : coarsest) {
        if (!m_weightsAreNonFinite)
            m_findings.setLostUpdates(module, dtype, m_totals.updatesOf(module), m_step);
    }
}

void TrainingAnalysis::blame(const Finding& cause)
{
    if (!m_outcome.breakdown)
        m_outcome.breakdown = cause;
}

} // namespace halfwise
