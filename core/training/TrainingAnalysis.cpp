#include "core/training/TrainingAnalysis.h"

#include "core/analysis/Analysis.h"
#include "core/training/Origins.h"

namespace halfwise {

TrainingAnalysis::TrainingAnalysis(const ModuleTree& tree, const Resolution& resolution,
                                   std::vector<std::uint64_t> weightOverflows, const Recipe& recipe,
                                   TrainingOutcome start)
    : m_tree(tree), m_resolution(resolution), m_weightOverflows(std::move(weightOverflows)), m_recipe(recipe),
      m_outcome(std::move(start)), m_findings(tree, recipe), m_totals(tree.modules().size())
{
    for (const Module& module : tree.modules())
        m_outcome.modules.push_back({module.path});
}

TrainingStep TrainingAnalysis::add(const MeasuredStep& step)
{
    RunReport forward;
    Analysis analysis(m_tree, m_resolution, m_weightOverflows);
    analysis.add(step.forward, step.harmless, {});
    analysis.finish(forward);
    const GradientComparison gradients = compareGradients(m_tree, step.forward, step.backward, step.referenceBackward,
                                                          step.summary.lossScale, m_advisor);
    StepDetail detail{std::move(forward.modules), gradients.modules};
    for (const ParameterUpdate& update : step.updates)
        detail.backward[m_tree.ownerOf(update.tensor)].updates.merge(update.counts);

    m_skipsInARow = step.summary.skipped ? m_skipsInARow + 1 : 0;
    Skips skips{0, m_step, step.summary.lossScale};
    if (!m_weightsAreNonFinite) {
        const bool gradientsAreFinite = areGradientsFinite(step.backward);
        if (gradientsAreFinite)
            addTotals(detail, step.summary.lossScale);
        judgeForward(step, forward.findings);
        skips.count = judgeBackward(step, gradients) ? m_skipsInARow : 0;
        if (gradientsAreFinite)
            judgeUpdates(step);
        m_weightsAreNonFinite = m_weightsAreNonFinite || (!gradientsAreFinite && !step.summary.skipped);
    }
    judgeReference(step);
    m_outcome.findings = m_findings.all(skips);
    m_outcome.advice = m_advisor.advice();
    ++m_step;
    return {step.summary, std::move(detail), m_outcome};
}

void TrainingAnalysis::judgeForward(const MeasuredStep& step, const std::vector<Finding>& findings)
{
    std::vector<Finding> dated;
    for (const Finding& finding : findings)
        dated.push_back(m_findings.addForward(finding, m_step));
    if (!std::isfinite(step.summary.loss)) {
        blame(m_findings.explainNonFiniteLoss(step.forward, dated, m_step));
        return;
    }
    for (const BufferOverflow& buffer : step.buffers.overflows)
        m_findings.addBufferOverflow(buffer, m_resolution.tensors[buffer.tensor], m_step);
    m_findings.setBufferLags(step.buffers.lags, m_resolution, m_step);
}

bool TrainingAnalysis::judgeBackward(const MeasuredStep& step, const GradientComparison& gradients)
{
    const StepSummary& summary = step.summary;
    if (std::isfinite(summary.loss))
        m_advisor.noteStep(summary.lossScale, areGradientsFinite(step.backward));
    if (areGradientsFinite(step.backward)) {
        m_findings.addUnderflows(gradients, summary.lossScale, m_step);
        for (const GradientFault& fault : gradients.cancellations)
            m_findings.addCancellation(fault, m_step);
        return false;
    }
    if (!std::isfinite(summary.loss) || !gradients.firstNonFinite)
        return false;

    const GradientFault& first = *gradients.firstNonFinite;
    const std::optional<GradientFault> atAnyScale =
        firstNonFiniteGradient(m_tree, step.forward.program, step.backwardAtZero);
    const bool isFirstAtAnyScale = atAnyScale && atAnyScale->step == first.step;
    Finding cause = m_findings.addNonFiniteGradient(first, summary.lossScale, isFirstAtAnyScale, m_step);
    if (atAnyScale) {
        m_advisor.noteFailureAtAnyScale();
        if (!isFirstAtAnyScale) // the scale's own overflow hides it for now
            m_findings.addNonFiniteGradient(*atAnyScale, summary.lossScale, true, m_step);
        const std::optional<std::size_t> origin = overflowReaching(step.forward, atAnyScale->step);
        if (origin && step.harmless.contains(step.forward.program.steps[*origin].call))
            cause = m_findings.addOverflowInDerivative(step.forward, *origin, *atAnyScale, m_step);
    }
    if (!summary.skipped)
        blame(cause);
    return !atAnyScale;
}

void TrainingAnalysis::judgeReference(const MeasuredStep& step)
{
    if (m_hasReferenceFailed || !step.referenceBackward)
        return;
    const MeasuredPass reference{*step.forward.referenceProgram, *step.forward.referenceSteps};
    if (!std::isfinite(step.summary.referenceLoss.value_or(0)))
        m_findings.addNonFiniteReferenceLoss(reference, m_step);
    else if (const auto fault = firstNonFiniteGradient(m_tree, reference.program, *step.referenceBackward))
        m_findings.addNonFiniteReferenceGradient(*fault, m_step);
    else
        return;
    m_hasReferenceFailed = true;
}

void TrainingAnalysis::judgeUpdates(const MeasuredStep& step)
{
    std::map<std::size_t, DType> coarsest; // by module
    for (const ParameterUpdate& update : step.updates) {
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
            m_findings.setLostUpdates(module, dtype, m_totals[module].updates, m_step);
    }
}

void TrainingAnalysis::addTotals(const StepDetail& detail, double scale)
{
    for (std::size_t index = 0; index < m_totals.size(); ++index) {
        m_totals[index].merge(detail.backward[index]);
        const GradientProfile gradients = m_totals[index].gradients();
        if (gradients.count == 0)
            continue;
        ModuleTotals& module = m_outcome.modules[index];
        module.gradientDType = gradients.dtype;
        module.largestGradient =
            std::max(module.largestGradient.value_or(0), detail.backward[index].gradients().absMax / scale);
        module.flushedShare = gradients.flushedShare();
        module.lostShare = m_totals[index].updates.lostShare();
    }
}

void TrainingAnalysis::blame(const Finding& cause)
{
    if (!m_outcome.breakdown)
        m_outcome.breakdown = cause;
}

} // namespace halfwise
