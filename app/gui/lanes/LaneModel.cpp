#include "app/gui/lanes/LaneModel.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QFont>
#include <QGuiApplication>

namespace halfwise {

LaneModel::LaneModel(const ModelState& modelState, const PlanState& plan, RowSource rowSource, QObject* parent)
    : ItemTableModel(modelState, {Heading{}, Heading{.isNumber = true}}, parent), m_rowSource(std::move(rowSource))
{
    connect(&modelState, &ModelState::opened, this, &LaneModel::rebuild);
    connect(&plan, &PlanState::changed, this, &LaneModel::rebuild);
}

QString LaneModel::qualifierOf(const ModuleTree& tree, Item item)
{
    if (item.part == Item::Part::Quantised && !tree.modules()[item.index].children.empty())
        return tr(", linear layers");
    return item.kind == Item::Kind::OwnCode       ? tr(" itself")
           : item.part == Item::Part::Unquantised ? tr(", the rest")
                                                  : QString();
}

void LaneModel::rebuild()
{
    beginResetModel();
    m_rows.clear();
    m_rowSource(m_rows);
    endResetModel();
}

std::vector<Item> LaneModel::items() const
{
    std::vector<Item> items(m_rows.size());
    std::ranges::transform(m_rows, items.begin(), &Row::item);
    return items;
}

QVariant LaneModel::cellData(const QModelIndex& index, int role) const
{
    const Row& row = m_rows.at(static_cast<std::size_t>(index.row()));
    const bool isOwnCode = row.item.kind == Item::Kind::OwnCode;
    const bool isName = index.column() == NameColumn;
    if (role == kItemRole)
        return QVariant::fromValue(row.item);
    if (role == Qt::DisplayRole && isName)
        return qt(m_modelState.nameOf(row.item)) + qualifierOf(*m_modelState.tree(), row.item);
    if (role == Qt::DisplayRole)
        return row.bytes > 0 ? qt(formatBytes(row.bytes)) : QString();
    if (role == Qt::ToolTipRole) {
        constexpr std::array meanings{"With everything beneath it.", "Its own code and tensors, without its children.",
                                      "One tensor."};
        const std::array parts{meanings.at(static_cast<std::size_t>(row.item.kind)),
                               "All linear layers in it that can take a format.",
                               "With everything beneath it, apart from the layers in a format's lane."};
        return plainToolTip({m_modelState.nameOf(row.item), parts.at(static_cast<std::size_t>(row.item.part))});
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
