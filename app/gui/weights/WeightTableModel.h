#pragma once

#include "app/gui/controllers/scanning/WeightScan.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// A Qt table model with a row for each floating-point tensor, with the statistics gathered on its values so far.
class WeightTableModel : public ItemTableModel
{
    Q_OBJECT

public:
    enum Column {
        Name,
        Stored,
        Bits,
        StoredSize,
        Histogram,
        Min,
        Max,
        Overflow,
        Flushed,
        Fp16Error,
        Bf16Error,
        ColumnCount
    };

    WeightTableModel(const ModelState& modelState, const PlanState& plan, WeightScan& scan, QObject* parent = nullptr);

    std::size_t tensorAt(const QModelIndex& index) const { return m_tensors.at(static_cast<std::size_t>(index.row())); }
    /// Returns the index of a tensor's row, which is invalid if the tensor has none.
    QModelIndex indexOf(std::size_t tensor) const;

    QVariant cellData(const QModelIndex& index, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    /// Sorts the rows by a column. The Name column sorts the tensors into the file's order.
    void sort(int column, Qt::SortOrder order) override;

private:
    std::size_t size() const override { return m_tensors.size(); }
    std::optional<double> valueOf(std::size_t tensor, int column) const;

    const PlanState& m_plan;
    const WeightScan& m_scan;
    std::vector<std::size_t> m_tensors; ///< For each table row, its tensor's index in the module tree.
    int m_sortColumn = Name;
    Qt::SortOrder m_sortOrder = Qt::AscendingOrder;
};

} // namespace halfwise
