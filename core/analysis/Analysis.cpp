#include "core/analysis/Analysis.h"

namespace halfwise {

void RunStatistics::add(const MeasuredPass& pass)
{
    ofModules.add(pass);
    ofOutputs.add(pass);
}

/// Declares a detector's factory, which the detector's own file defines, and adds that detector to the analysis.
#define HALFWISE_ADD_DETECTOR(make)                                                                                    \
    extern std::unique_ptr<Detector> make();                                                                           \
    m_detectors.push_back(make())

Analysis::Analysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows)
    : m_tree(tree), m_resolution(resolution),
      m_weightOverflows(std::move(weightOverflows)), m_statistics{{tree, resolution}}, m_log(tree)
{
    // A cause comes before what it may explain. Findings at one step are listed in this order too.
    HALFWISE_ADD_DETECTOR(makeRoundedInputDetector);
    HALFWISE_ADD_DETECTOR(makeChoiceDetector);
    HALFWISE_ADD_DETECTOR(makeWeightOverflowDetector);
    HALFWISE_ADD_DETECTOR(makeRepairDetector);
    HALFWISE_ADD_DETECTOR(makePathChangedDetector);
    HALFWISE_ADD_DETECTOR(makeUnderflowDetector);
    HALFWISE_ADD_DETECTOR(makePrecisionLossDetector);
    HALFWISE_ADD_DETECTOR(makeFormatLossDetector);
    HALFWISE_ADD_DETECTOR(makeOverflowDetector);
    HALFWISE_ADD_DETECTOR(makeInvalidReferenceDetector);
    HALFWISE_ADD_DETECTOR(makeNanDetector);
    HALFWISE_ADD_DETECTOR(makeWrongResultDetector);
}

void Analysis::add(const MeasuredPass& pass, const std::set<std::size_t>& harmless, const ErrorsWithin& errorsWithin,
                   const ErrorsFromInput& errorsFromInput)
{
    m_statistics.add(pass);
    PassContext context{
        runContext(), pass, harmless, errorsWithin, errorsFromInput, std::vector<StepState>(pass.steps.size())};
    inspectSteps(context);
    for (const auto& detector : m_detectors)
        detector->findSymptoms(context);
    for (const auto& detector : m_detectors)
        detector->inspectPass(context);
}

void Analysis::inspectSteps(PassContext& context)
{
    const MeasuredPass& pass = context.pass;
    std::vector<bool> fromError; // for each slot, whether its value descends from an error
    for (const Slot& slot : pass.program.slots)
        fromError.push_back(slot.kind == Slot::Kind::Weight && m_weightOverflows[slot.index] > 0);

    bool anyError = false;
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        const auto& diagnosis = pass.steps[index].diagnosis;
        StepState& state = context.states[index];
        // A write through a view puts inf or NaN into its base, which the flow of values does not show.
        state.inheritsError = anyError && diagnosis && !diagnosis->finiteOperands;
        for (const std::size_t operand : step.operands)
            state.inheritsError = state.inheritsError || fromError[operand];
        for (const Repair& repair : pass.steps[index].repairs)
            repair.addTo(m_repairs, step, m_tree);

        for (const auto& detector : m_detectors)
            detector->inspectStep(context, index);

        anyError = anyError || state.madeError;
        state.isExplained = state.isExplained || state.madeError || state.inheritsError;
        // Inf or NaN that no rounding made, as in a division by a difference of zero, may have an earlier cause.
        if (state.madeError && !state.inheritsError && diagnosis && diagnosis->roundedToInfinity == 0)
            context.symptoms.push_back({index, Statistics::kInfinity});
        for (std::size_t i = 0; i < step.results.size(); ++i)
            fromError[step.results[i]] =
                state.madeError || (step.operation ? state.inheritsError : fromError[step.operands[i]]);
    }
}

void Analysis::finish(RunReport& report)
{
    RunContext context = runContext();
    for (const auto& detector : m_detectors)
        detector->finish(context);
    report.findings = m_log.take();
    report.repairs = std::move(m_repairs);
    report.outputs = m_statistics.outputs();
    report.modules = m_statistics.modules();
}

} // namespace halfwise
