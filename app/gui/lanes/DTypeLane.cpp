#include "app/gui/lanes/DTypeLane.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

DTypeLane::DTypeLane(const ModelState& modelState, PlanState& plan, Selection& selection, const LaneStyle& style,
                     QWidget* parent)
    : Lane(modelState, plan, selection, qt(style.precision.name()), parent),
      m_dtype(style.precision.dtype().value_or(DType::Fp32)), m_key(style.key)
{
}

Lane::Look DTypeLane::look() const
{
    const FloatLimits limits = limitsOf(m_dtype);
    const auto share = [this](DType dtype) { return shareOf(dtype); };
    return {qt(dtypeName(m_dtype)),
            tr("Holds %1 to %2, in steps of up to %3 of the value")
                .arg(qt(formatNumber(limits.smallestSubnormal, 2)), qt(formatNumber(limits.largest)),
                     qt(formatNumber(limits.epsilon, 2))),
            laneColor(m_dtype),
            qt(formatBytes(plan().totals(ModuleTree::kRoot).bytesIn(m_dtype))),
            shareOf(m_dtype),
            tr("Drag modules here, or select them and press %1.").arg(m_key),
            "dtype:" + qt(dtypeName(m_dtype)),
            std::ranges::max(kPlanDTypes, {}, share) == m_dtype};
}

void DTypeLane::collect(std::size_t index, std::vector<LaneModel::Row>& rows) const
{
    if (!plan().holds(index, m_dtype) || plan().resolution().precisionOf(*modelState().tree(), index).format())
        return;
    if (plan().uniformDType(index)) {
        const Item::Part part = plan().formats().in(index).empty() ? Item::Part::All : Item::Part::Unquantised;
        rows.push_back({{Item::Kind::Module, index, part}, plan().totals(index).bytesIn(m_dtype)});
        return;
    }
    const Module& module = modelState().tree()->modules()[index];
    const bool runsHere = !modelState().isBareCheckpoint() && plan().resolution().modules[index] == m_dtype;
    if (runsHere)
        rows.push_back({{Item::Kind::OwnCode, index}, 0});
    for (const std::size_t tensor : module.tensors) {
        if (plan().resolution().tensors[tensor] != m_dtype || !plan().isMovable({Item::Kind::Tensor, tensor}))
            continue;
        const std::uint64_t bytes = byteSize(m_dtype, modelState().tree()->countOf(tensor));
        if (runsHere)
            rows.back().bytes += bytes;
        else
            rows.push_back({{Item::Kind::Tensor, tensor}, bytes});
    }
    for (const std::size_t child : module.children)
        collect(child, rows);
}

std::optional<PlanState::Edit> DTypeLane::editFor(const std::vector<Item>& items) const
{
    return plan().prepareMove(items, m_dtype);
}

Lane::Preview DTypeLane::previewOf(const Resolution& after) const
{
    return previewOfBytes(m_dtype, after);
}

} // namespace halfwise
