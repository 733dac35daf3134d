#include "app/gui/tree/TreeFigures.h"

namespace halfwise {

TreeFigures::Figures TreeFigures::of(Item item) const
{
    if (item.kind != Item::Kind::Tensor) {
        if (m_modules.empty())
            gather();
        return m_modules[item.index];
    }
    const WeightProfile* profile = m_scan.of(item.index);
    if (!profile || profile->finite() == 0)
        return {};
    const DType dtype = m_plan.resolution().tensors[item.index];
    const double peak = std::max(std::abs(profile->min), std::abs(profile->max));
    const ModuleTree& tree = *m_modelState.tree();
    if (tree.tensors()[item.index].encoding || m_plan.resolution().precisionOfTensor(tree, item.index).format())
        return {peak}; // the profile knows only what dtypes do
    return {peak, profile->in(dtype).overflow > 0 ? 0 : limitsOf(dtype).largest / peak, profile->errorIn(dtype)};
}

void TreeFigures::gather() const
{
    const ModuleTree& tree = *m_modelState.tree();
    const RunReport* report = m_run.figures();
    const auto add = [](Figures& sum, const Figures& part) {
        sum.peak = std::max(sum.peak, part.peak);
        if (part.headroom)
            sum.headroom = std::min(sum.headroom.value_or(HUGE_VAL), *part.headroom);
        sum.error = worseError(sum.error, part.error);
        sum.resultDTypes.insert(part.resultDTypes.begin(), part.resultDTypes.end());
        sum.hasResults = sum.hasResults || part.hasResults;
    };
    m_modules.resize(tree.modules().size());
    for (std::size_t tensor = 0; !report && tensor < tree.tensors().size(); ++tensor)
        add(m_modules[tree.ownerOf(tensor)], of({Item::Kind::Tensor, tensor}));
    for (std::size_t index = m_modules.size(); index-- > 0;) {
        if (report && index < report->modules.size()) {
            const ModuleReport& module = report->modules[index];
            add(m_modules[index], {.peak = module.peak, .headroom = module.headroom, .hasResults = module.values > 0});
            for (const DTypeRange& range : module.ranges)
                m_modules[index].resultDTypes.insert(range.dtype);
            // The error of a module's results covers its subtree. A ModuleList is never called, and has no results.
            m_modules[index].error = module.error ? module.error : m_modules[index].error;
        }
        if (index != ModuleTree::kRoot)
            add(m_modules[tree.modules()[index].parent], m_modules[index]);
    }
    if (report && report->resultError())
        m_modules[ModuleTree::kRoot].error = report->resultError();
}

} // namespace halfwise
