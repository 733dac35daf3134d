#pragma once

#include "app/gui/controllers/WeightScan.h"
#include "app/gui/state/PlanState.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table with a row for each floating tensor, and the statistics that the scan has found so far.
class WeightTableModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Name, Histogram, Min, Max, Overflow, Flushed, Fp16Error, Bf16Error, ColumnCount };

    WeightTableModel(const ModelState& modelState, const PlanState& plan, WeightScan& scan, QObject* parent = nullptr);

    std::size_t tensorAt(const QModelIndex& index) const { return m_tensors.at(static_cast<std::size_t>(index.row())); }
    /// Returns the index of a tensor's row, which is invalid if the tensor has none.
    QModelIndex indexOf(std::size_t tensor) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_tensors.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    /// Sorts the rows by a column. The Name column sorts the tensors into the file's order.
    void sort(int column, Qt::SortOrder order) override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    std::optional<double> valueOf(std::size_t tensor, int column) const;

    const ModelState& m_modelState;
    const PlanState& m_plan;
    const WeightScan& m_scan;
    std::vector<std::size_t> m_tensors; ///< The tensor in each row.
    int m_sortColumn = Name;
    Qt::SortOrder m_sortOrder = Qt::AscendingOrder;
};

} // namespace halfwise
