#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// The rows of one lane. A module whose whole subtree belongs to the lane takes a single row.
class LaneModel : public ItemTableModel
{
    Q_OBJECT

public:
    enum Column { NameColumn, SizeColumn, ColumnCount };

    struct Row {
        Item item;
        std::uint64_t bytes;
    };
    /// Appends the lane's rows under the current plan.
    using RowSource = std::function<void(std::vector<Row>&)>;

    LaneModel(const ModelState& modelState, const PlanState& plan, RowSource rowSource, QObject* parent = nullptr);

    /// Returns what follows an item's name where the item is not a whole module: " itself", ", linear layers" or ", the
    /// rest".
    static QString qualifierOf(const ModuleTree& tree, Item item);

    void rebuild();
    const std::vector<Row>& rows() const { return m_rows; }
    std::vector<Item> items() const;

    QVariant cellData(const QModelIndex& index, int role) const override;

private:
    std::size_t size() const override { return m_rows.size(); }

    RowSource m_rowSource;
    std::vector<Row> m_rows;
};

} // namespace halfwise
