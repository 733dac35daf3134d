#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// Reports `precision_loss`: a module's result is much further from the reference than its arguments, or the code of a
/// module in fp64 goes down to a narrower dtype.
class PrecisionLossDetector : public Detector
{
public:
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const Step& step = context.pass.program.steps[index];
        const StepMeasurement& measured = context.pass.steps[index];
        if (!measured.narrowsFp64 || context.states[index].inheritsError ||
            context.resolution.dtypeOf(step.module) != DType::Fp64)
            return;
        context.warn(
            FindingKind::PrecisionLoss, index, measured.results.count,
            fmt::format("The model's own code goes down to {0} at {1}, so this module is no more exact than {0} "
                        "although it is in fp64. No plan changes that.",
                        dtypeName(measured.dtype), step.operatorName()),
            {});
        context.states[index].isExplained = true;
    }

    void findSymptoms(PassContext& context) override
    {
        m_losses.clear();
        const auto isExplained = [&](std::size_t step) { return context.states[step].isExplained; };
        const std::vector<LossyCall> calls = findLossyCalls(context.pass, context.resolution, isExplained);
        if (calls.empty())
            return;
        const std::map<std::size_t, double> errors = context.errorsWithin(calls);
        for (const LossyCall& call : calls) {
            const std::size_t blamed = largestGrowth(context.pass.program, call, errors).step;
            const auto cause = std::ranges::find_if(
                context.symptoms, [&](const Symptom& other) { return other.affected.contains(blamed); });
            if (cause != context.symptoms.end()) {
                cause->isNotable = true;
            } else {
                m_losses.push_back({call, blamed, context.symptoms.size()});
                context.symptoms.push_back({call.leave, call.error});
            }
        }
    }

    void inspectPass(PassContext& context) override
    {
        for (const Loss& loss : m_losses) {
            if (!context.symptoms[loss.symptom].causeEdits)
                report(context, loss.call, loss.blamed);
        }
    }

private:
    struct Loss {
        LossyCall call;
        std::size_t blamed;  ///< The step at which the call's error grows most.
        std::size_t symptom; ///< The index among the pass's symptoms.
    };

    static void report(PassContext& context, const LossyCall& call, std::size_t blamed)
    {
        Step place = context.pass.program.steps[blamed];
        place.module = context.pass.program.steps[call.leave].module;
        const std::string& path = context.pathOf(place.module);
        const std::uint64_t count = context.pass.steps[blamed].results.count;
        // The worst operation of a deep module can differ from batch to batch, and it is one loss all the same.
        auto* entry = context.log.find(FindingKind::PrecisionLoss,
                                       [&](const auto& known) { return known.finding.module == path; });
        if (entry)
            entry->finding.count += count;
        else
            entry = &context.log.record({FindingKind::PrecisionLoss, Severity::Warning, place, blamed, count, true});
        if (entry->finding.module == path && call.error > entry->worst) {
            entry->worst = call.error;
            const std::string inputs =
                call.inputError == 0 ? "exact" : formatNumber(call.inputError * 100, 2) + "% off";
            entry->finding.message = fmt::format(
                "Its result is {}% off where its inputs are {}: {} has too few digits for it, and the error "
                "grows most at {}.",
                formatNumber(call.error * 100, 2), inputs, dtypeName(call.dtype), entry->finding.op);
        }
        entry->finding.edits.merge(context.advisor().forPrecisionLoss(place.module, blamed, call.dtype));
    }

    std::vector<Loss> m_losses; ///< The losses of the pass under way.
};

} // namespace

std::unique_ptr<Detector> makePrecisionLossDetector()
{
    return std::make_unique<PrecisionLossDetector>();
}

} // namespace halfwise
