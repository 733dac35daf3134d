#pragma once

#include "app/gui/state/PlanState.h"

#include <QAbstractTableModel>

namespace halfwise {

/// The rows of one lane. A module whose whole subtree has the lane's precision takes a single row.
class LaneModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { NameColumn, SizeColumn, ColumnCount };

    LaneModel(const ModelState& modelState, const PlanState& plan, Precision precision, QObject* parent = nullptr);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    struct Row {
        Item item;
        std::uint64_t bytes;
    };

    void rebuild();
    void collect(std::size_t index);

    const ModelState& m_modelState;
    const PlanState& m_plan;
    Precision m_precision;
    std::vector<Row> m_rows;
};

} // namespace halfwise
