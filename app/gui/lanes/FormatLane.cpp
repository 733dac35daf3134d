#include "app/gui/lanes/FormatLane.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

namespace halfwise {

FormatLane::FormatLane(const ModelState& modelState, PlanState& plan, Selection& selection, LowBitFormat format,
                       QWidget* parent)
    : Lane(modelState, plan, selection, qt(format.name()), parent), m_format(format)
{
    auto* remove = new QToolButton;
    remove->setObjectName("removeLane");
    remove->setText(QStringLiteral("✕"));
    remove->setAccessibleName(tr("Remove the %1 lane").arg(qt(format.name())));
    remove->setToolTip(remove->accessibleName());
    remove->setAutoRaise(true);
    remove->setFixedSize(QSize(1, 1) * (fontMetrics().height() + 1));
    connect(remove, &QToolButton::clicked, &plan, [&plan, format] { plan.removeLane(format); });
    setEmptyControl(remove);
    listRows();
}

Lane::Look FormatLane::look() const
{
    const QString name = qt(m_format.name());
    return {name,
            qt(m_format.description()),
            laneColor(m_format),
            qt(formatBytes(plan().totals(ModuleTree::kRoot).bytesIn(m_format))),
            shareOf(m_format),
            tr("Drag linear layers here, or modules that hold some."),
            "dtype:" + name};
}

void FormatLane::collect(std::size_t index, std::vector<LaneModel::Row>& rows) const
{
    for (const std::size_t module : plan().formats().holdersOf(m_format, index))
        rows.push_back({{Item::Kind::Module, module, Item::Part::Quantised}, plan().totals(module).bytesIn(m_format)});
}

std::optional<PlanState::Edit> FormatLane::editFor(const std::vector<Item>& items) const
{
    return plan().prepareMove(items, m_format);
}

} // namespace halfwise
