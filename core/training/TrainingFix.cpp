#include "core/training/TrainingFix.h"

#include "core/plan/Resolution.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Returns whether a finding is about values that left their dtype's range in a forward pass under the plan's autocast.
bool isOutOfAutocastsRange(const Finding& finding, const Plan& plan, const ModuleTree& tree)
{
    const std::optional<std::size_t> module = tree.findModule(finding.module);
    if ((finding.kind != FindingKind::Overflow && finding.kind != FindingKind::Underflow) || !module ||
        finding.severity == Severity::Note || !finding.moment || finding.moment->phase != Phase::Forward)
        return false;
    const Resolution resolution = resolve(plan, tree);
    return resolution.autocastOf(*module) == DType::Fp16 && resolution.dtypeOf(*module) != DType::Fp16;
}

} // namespace

std::optional<TrainingFix> trainingFixFor(const Finding& finding, const Plan& plan, const ModuleTree& tree)
{
    if (isOutOfAutocastsRange(finding, plan, tree))
        return TrainingFix::NoAutocast;
    const std::optional<TrainingFix> fix = infoOf(finding.kind).trainingFix;
    if (fix == TrainingFix::DynamicScale)
        return plan.lossScale.kind == LossScale::Kind::Dynamic ? std::nullopt : fix;
    const std::optional<std::size_t> module = tree.findModule(finding.module);
    if (!fix || plan.masterWeights || !module || finding.op == "buffer") // a buffer has no master copy
        return std::nullopt;
    const Resolution resolution = resolve(plan, tree);
    const std::vector<std::size_t>& own = tree.modules()[*module].tensors;
    const bool hasHalf =
        std::any_of(own.begin(), own.end(), [&](auto tensor) { return isHalf(resolution.tensors[tensor]); });
    return hasHalf ? fix : std::nullopt;
}

std::string_view trainingFixName(TrainingFix fix)
{
    constexpr std::array kNames{"master weights", "a dynamic loss scale", "autocast off there"};
    return kNames.at(static_cast<std::size_t>(fix));
}

Plan withTrainingFix(Plan plan, TrainingFix fix, const Finding& finding)
{
    if (fix == TrainingFix::NoAutocast) {
        Edits edits;
        for (const std::string& module : finding.modules())
            edits.insert(Edit::leavingAutocast(Edit::Reach::Subtree, module));
        return withFix(std::move(plan), fixOf(edits));
    }
    if (fix == TrainingFix::MasterWeights)
        plan.masterWeights = true;
    else
        plan.lossScale = LossScale::parse("dynamic");
    return plan;
}

} // namespace halfwise
