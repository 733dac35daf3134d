#include "app/gui/lanes/PrecisionLane.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

PrecisionLane::PrecisionLane(const ModelState& modelState, PlanState& plan, Selection& selection,
                             const LaneStyle& style, QWidget* parent)
    : Lane(modelState, plan, selection, qt(style.precision.name()), parent), m_precision(style.precision),
      m_key(style.key)
{
}

Lane::Look PrecisionLane::look() const
{
    const FloatLimits limits = limitsOf(m_precision.dtype().value());
    return {qt(m_precision.name()),
            tr("Holds %1 to %2, in steps of up to %3 of the value")
                .arg(qt(formatNumber(limits.smallestSubnormal, 2)), qt(formatNumber(limits.largest)),
                     qt(formatNumber(limits.epsilon, 2))),
            laneColor(m_precision), qt(formatBytes(plan().totals(ModuleTree::kRoot).bytesIn(m_precision))),
            tr("Drag modules here, or select them and press %1").arg(m_key)};
}

void PrecisionLane::collect(std::size_t index, std::vector<LaneModel::Row>& rows) const
{
    if (!plan().holds(index, m_precision))
        return;
    if (plan().uniformDType(index)) {
        rows.push_back({{Item::Kind::Module, index}, plan().totals(index).bytesIn(m_precision)});
        return;
    }
    const Module& module = modelState().tree()->modules()[index];
    const bool runsHere = modelState().canRun() && plan().resolution().modules[index] == m_precision;
    if (runsHere)
        rows.push_back({{Item::Kind::OwnCode, index}, 0});
    for (const std::size_t tensor : module.tensors) {
        if (plan().resolution().tensors[tensor] != m_precision || !plan().isMovable({Item::Kind::Tensor, tensor}))
            continue;
        const std::uint64_t bytes = byteSize(m_precision.dtype().value(), modelState().tree()->countOf(tensor));
        if (runsHere)
            rows.back().bytes += bytes;
        else
            rows.push_back({{Item::Kind::Tensor, tensor}, bytes});
    }
    for (const std::size_t child : module.children)
        collect(child, rows);
}

std::optional<PlanState::Edit> PrecisionLane::editFor(const std::vector<Item>& items) const
{
    return plan().prepareMove(items, m_precision);
}

Lane::Preview PrecisionLane::previewOf(const Resolution& after) const
{
    const std::uint64_t now = plan().totals(ModuleTree::kRoot).bytesIn(m_precision);
    const Totals totals = sumOfAll(*modelState().tree(), after);
    const std::uint64_t then = totals.bytesIn(m_precision);
    return {
        qt("→ " + formatBytes(then)),
        tr("+%1 here\n%2 in all").arg(qt(formatBytes(std::max(then, now) - now)), qt(formatBytes(totals.allBytes())))};
}

} // namespace halfwise
