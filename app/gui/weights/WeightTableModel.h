#pragma once

#include "app/gui/weights/WeightScan.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A row for each floating tensor, with what the scan has found in it so far.
class WeightTableModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Name, Histogram, Min, Max, Overflow, Flushed, Fp16Error, Bf16Error, ColumnCount };

    WeightTableModel(Document& document, WeightScan& scan, QObject* parent = nullptr);

    std::size_t tensorAt(const QModelIndex& index) const { return m_tensors.at(static_cast<std::size_t>(index.row())); }
    /// Invalid for a tensor that has no row.
    QModelIndex indexOf(std::size_t tensor) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_tensors.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;
    /// By name, the order is the file's.
    void sort(int column, Qt::SortOrder order) override;
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override;

private:
    std::optional<double> valueOf(std::size_t tensor, int column) const;

    Document& m_document;
    const WeightScan& m_scan;
    std::vector<std::size_t> m_tensors; ///< by row
    int m_sortColumn = Name;
    Qt::SortOrder m_sortOrder = Qt::AscendingOrder;
};

} // namespace halfwise
