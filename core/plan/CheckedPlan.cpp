#include "core/plan/CheckedPlan.h"

#include "core/plan/Resolution.h"

namespace halfwise {

Plan savedForm(const PlanToWrite& given, const ModuleTree& tree)
{
    Plan plan = given.plan;
    const Resolution resolution = resolve(plan, tree);
    plan.saved = {.ruleCount = plan.rules.size(), .autocast = plan.autocast, .repairs = given.repairs};
    const auto save = [&](const std::string& name, DType dtype, bool isReached) {
        if (isPlanDType(dtype) && plan.saved.tensors.emplace(name, dtype).second && !isReached)
            plan.saved.asStored.insert(name);
    };
    for (std::size_t index = 0; index < tree.tensors().size(); ++index)
        save(tree.tensors()[index].name, resolution.tensors[index], resolution.reachedTensors[tree.identityOf(index)]);
    for (const ExportedTensor& tensor : exportedTensors(tree, resolution))
        save(tensor.key, tensor.dtype,
             tensor.identity ? resolution.reachedTensors[*tensor.identity] : tensor.dtype != tensor.stored->data.dtype);
    if (tree.checkpoint().hasGraph)
        plan.methods = tree.checkpoint().methods;
    return plan;
}

} // namespace halfwise
