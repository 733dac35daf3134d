#include "core/report/training/Cure.h"

#include "core/plan/Resolution.h"

#include <algorithm>

namespace halfwise {

std::optional<Cure> cureFor(const Finding& finding, const Plan& plan, const ModuleTree& tree)
{
    if (finding.kind == "gradient_underflow" && plan.lossScale.kind != LossScale::Kind::Dynamic)
        return Cure::DynamicScale;
    const std::optional<std::size_t> module = tree.findModule(finding.module);
    if ((finding.kind != "update_lost" && finding.kind != "optimizer_nonfinite") || plan.masterWeights || !module ||
        finding.op == "buffer") // which has no master copy
        return std::nullopt;
    const Resolution resolution = resolve(plan, tree);
    const std::vector<std::size_t>& own = tree.modules()[*module].tensors;
    const bool hasHalf =
        std::any_of(own.begin(), own.end(), [&](auto tensor) { return isHalf(resolution.tensors[tensor]); });
    return hasHalf ? std::optional(Cure::MasterWeights) : std::nullopt;
}

std::string_view cureName(Cure cure)
{
    return cure == Cure::MasterWeights ? "master weights" : "a dynamic loss scale";
}

Plan withCure(Plan plan, Cure cure)
{
    if (cure == Cure::MasterWeights)
        plan.masterWeights = true;
    else
        plan.lossScale = LossScale::parse("dynamic");
    return plan;
}

} // namespace halfwise
