#pragma once

#include "app/gui/widgets/TableModel.h"
#include "core/report/RunReport.h"

#include <set>

namespace halfwise {

/// A Qt table model with a row for each operator call that a run measured in one module's subtree.
class OperationsModel : public TableModel
{
    Q_OBJECT

public:
    enum Column { Module, Operator, Type, Peak, Reference, Overflow, Underflow, Line, ColumnCount };
    static constexpr int kSortRole = Qt::UserRole;

    explicit OperationsModel(QObject* parent = nullptr);

    /// Shows the operations of the subtree at `path`, with their modules named relative to that path.
    /// `harmless` holds the paths of the modules whose infinities are no fault.
    void setOperations(std::vector<OperationReport> operations, std::string path, std::set<std::string> harmless = {});
    const std::vector<OperationReport>& operations() const { return m_operations; }

    QVariant cellData(const QModelIndex& index, int role) const override;

private:
    std::size_t size() const override { return m_operations.size(); }
    std::vector<OperationReport> m_operations;
    std::string m_path;
    std::set<std::string> m_harmless;
};

} // namespace halfwise
