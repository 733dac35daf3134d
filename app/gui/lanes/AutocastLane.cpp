#include "app/gui/lanes/AutocastLane.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

AutocastLane::AutocastLane(const ModelState& modelState, PlanState& plan, Selection& selection, bool isOn,
                           QWidget* parent)
    : Lane(modelState, plan, selection, isOn ? "autocast" : "no autocast", parent), m_isOn(isOn)
{
    hide();
    const auto follow = [this, &plan] { setVisible(plan.current().autocast.has_value()); };
    connect(&modelState, &ModelState::opened, this, follow);
    connect(&plan, &PlanState::changed, this, follow);
}

Lane::Look AutocastLane::look() const
{
    const DType dtype = plan().current().autocast.value_or(DType::Fp16);
    return {m_isOn ? tr("Autocast") : tr("No autocast"),
            m_isOn ? tr("Autocast runs these modules' products in %1, whatever dtype their weights have")
                         .arg(qt(dtypeName(dtype)))
                   : tr("These modules run with autocast off, on arguments cast to their own dtype"),
            m_isOn ? laneColor(dtype) : mutedText(palette()),
            qt(formatCount(countIn(plan().resolution()), "module", "modules")),
            std::nullopt,
            tr("Drag modules here, or select them and press A."),
            {},
            plan().resolution().withoutAutocast[ModuleTree::kRoot] != m_isOn};
}

void AutocastLane::collect(std::size_t index, std::vector<LaneModel::Row>& rows) const
{
    if (!plan().current().autocast)
        return;
    if (const std::optional<bool> uniform = plan().uniformAutocast(index)) {
        if (*uniform == m_isOn)
            rows.push_back({{Item::Kind::Module, index}, 0});
        return;
    }
    if (plan().resolution().withoutAutocast[index] != m_isOn)
        rows.push_back({{Item::Kind::OwnCode, index}, 0});
    for (const std::size_t child : modelState().tree()->modules()[index].children)
        collect(child, rows);
}

std::optional<PlanState::Edit> AutocastLane::editFor(const std::vector<Item>& items) const
{
    if (std::ranges::all_of(items, [](Item item) { return item.kind == Item::Kind::Tensor; }))
        return std::nullopt;
    return plan().prepareAutocast(items, m_isOn);
}

Lane::Preview AutocastLane::previewOf(const Resolution& after) const
{
    const std::uint64_t then = countIn(after);
    return {qt("→ " + formatCount(then)),
            tr("+%1 here").arg(qt(formatCount(then - countIn(plan().resolution()), "module", "modules")))};
}

std::uint64_t AutocastLane::countIn(const Resolution& resolution) const
{
    return static_cast<std::uint64_t>(
        std::count(resolution.withoutAutocast.begin(), resolution.withoutAutocast.end(), !m_isOn));
}

} // namespace halfwise
