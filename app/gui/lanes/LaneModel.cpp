#include "app/gui/lanes/LaneModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QFont>
#include <QGuiApplication>

namespace halfwise {

LaneModel::LaneModel(const ModelState& modelState, const PlanState& plan, Precision precision, QObject* parent)
    : ItemTableModel(modelState, {Heading{}, Heading{.isNumber = true}}, parent), m_plan(plan), m_precision(precision)
{
    connect(&modelState, &ModelState::opened, this, &LaneModel::rebuild);
    connect(&plan, &PlanState::changed, this, &LaneModel::rebuild);
}

void LaneModel::rebuild()
{
    beginResetModel();
    m_rows.clear();
    collect(ModuleTree::kRoot);
    endResetModel();
}

void LaneModel::collect(std::size_t index)
{
    if (!m_plan.holds(index, m_precision))
        return;
    if (m_plan.uniformDType(index)) {
        m_rows.push_back({{Item::Kind::Module, index}, m_plan.totals(index).bytes[m_precision.compute]});
        return;
    }
    const Module& module = m_modelState.tree()->modules()[index];
    const bool runsHere = m_modelState.canRun() && m_plan.resolution().modules[index] == m_precision;
    if (runsHere)
        m_rows.push_back({{Item::Kind::OwnCode, index}, 0});
    for (const std::size_t tensor : module.tensors) {
        if (m_plan.resolution().tensors[tensor] != m_precision || !m_plan.isMovable({Item::Kind::Tensor, tensor}))
            continue;
        const std::uint64_t bytes = byteSize(m_precision.compute, m_modelState.tree()->countOf(tensor));
        if (runsHere)
            m_rows.back().bytes += bytes;
        else
            m_rows.push_back({{Item::Kind::Tensor, tensor}, bytes});
    }
    for (const std::size_t child : module.children)
        collect(child);
}

QVariant LaneModel::cellData(const QModelIndex& index, int role) const
{
    const Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
    const bool isOwnCode = row.item.kind == Item::Kind::OwnCode;
    const bool isName = index.column() == NameColumn;
    if (role == kItemRole)
        return QVariant::fromValue(row.item);
    if (role == Qt::DisplayRole && isName)
        return qt(m_modelState.nameOf(row.item)) + (isOwnCode ? tr(" itself") : QString());
    if (role == Qt::DisplayRole)
        return row.bytes > 0 ? qt(formatBytes(row.bytes)) : QString();
    if (role == Qt::ToolTipRole) {
        constexpr std::array meanings{"With everything beneath it.", "Its own code and tensors, without its children.",
                                      "One tensor."};
        return plainToolTip({m_modelState.nameOf(row.item), meanings.at(static_cast<std::size_t>(row.item.kind))});
    }
    if (role == Qt::ForegroundRole && (!isName || isOwnCode))
        return mutedText(QGuiApplication::palette());
    if (role == Qt::FontRole && isName && row.item.kind == Item::Kind::Tensor) {
        QFont font;
        font.setItalic(true);
        return font;
    }
    return {};
}

} // namespace halfwise
