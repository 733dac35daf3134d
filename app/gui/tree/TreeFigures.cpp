#include "app/gui/tree/TreeFigures.h"

#include "core/report/ModuleSummary.h"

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
    m_modules.resize(tree.modules().size());
    if (report) {
        for (const ModuleSummary& summary : summarizeSubtrees(*report, tree)) {
            Figures& figures = m_modules[summary.module];
            figures = {summary.peak, summary.headroom, summary.error, {}, summary.values > 0};
            for (const auto* ranges : {&summary.ranges, &summary.widerRanges}) {
                for (const DTypeRange& range : *ranges)
                    figures.resultDTypes.insert(range.dtype);
            }
        }
        return;
    }
    const auto add = [](Figures& sum, const Figures& part) {
        sum.peak = std::max(sum.peak, part.peak);
        if (part.headroom)
            sum.headroom = std::min(sum.headroom.value_or(HUGE_VAL), *part.headroom);
        sum.error = worseError(sum.error, part.error);
    };
    for (std::size_t tensor = 0; tensor < tree.tensors().size(); ++tensor)
        add(m_modules[tree.ownerOf(tensor)], of({Item::Kind::Tensor, tensor}));
    for (std::size_t index = m_modules.size(); index-- > 1;)
        add(m_modules[tree.modules()[index].parent], m_modules[index]);
}

} // namespace halfwise
