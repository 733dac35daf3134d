#pragma once

#include "core/report/RunReport.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table with a row for each of the given operations of a run.
class OperationsModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Module, Operator, Type, Largest, Reference, Overflow, Underflow, Line, ColumnCount };
    static constexpr int kSortRole = Qt::UserRole;

    /// Shows the operations of the subtree at `path`, with their modules named relative to that path.
    void setOperations(std::vector<OperationReport> operations, std::string path);
    const std::vector<OperationReport>& operations() const { return m_operations; }

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_operations.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    std::vector<OperationReport> m_operations;
    std::string m_path;
};

} // namespace halfwise
