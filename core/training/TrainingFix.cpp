#include "core/training/TrainingFix.h"

#include "core/plan/Resolution.h"

#include <algorithm>

namespace halfwise {

std::optional<TrainingFix> trainingFixFor(const Finding& finding, const Plan& plan, const ModuleTree& tree)
{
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
    return fix == TrainingFix::MasterWeights ? "master weights" : "a dynamic loss scale";
}

Plan withTrainingFix(Plan plan, TrainingFix fix)
{
    if (fix == TrainingFix::MasterWeights)
        plan.masterWeights = true;
    else
        plan.lossScale = LossScale::parse("dynamic");
    return plan;
}

} // namespace halfwise
