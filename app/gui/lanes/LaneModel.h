#pragma once

#include "app/gui/state/PlanState.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// The rows of one lane. A module whose whole subtree has the lane's precision takes a single row.
class LaneModel : public ItemTableModel
{
    Q_OBJECT

public:
    enum Column { NameColumn, SizeColumn, ColumnCount };

    LaneModel(const ModelState& modelState, const PlanState& plan, Precision precision, QObject* parent = nullptr);

    QVariant cellData(const QModelIndex& index, int role) const override;

private:
    std::size_t size() const override { return m_rows.size(); }
    struct Row {
        Item item;
        std::uint64_t bytes;
    };

    void rebuild();
    void collect(std::size_t index);

    const PlanState& m_plan;
    Precision m_precision;
    std::vector<Row> m_rows;
};

} // namespace halfwise
