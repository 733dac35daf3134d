#pragma once

#include "app/gui/widgets/TableModel.h"
#include "core/diff/CheckpointDiff.h"

namespace halfwise {

/// A table of the tensors that were not compared: those that one checkpoint lacks, and those with an obstacle.
class UnmatchedModel : public TableModel
{
    Q_OBJECT

public:
    explicit UnmatchedModel(QObject* parent = nullptr);

    /// Lists the tensors of a comparison, or none for null.
    void display(const CheckpointDiff* diff);
    const std::string& nameAt(const QModelIndex& index) const
    {
        return m_rows.at(static_cast<std::size_t>(index.row()))[0];
    }

private:
    std::size_t size() const override { return m_rows.size(); }
    QVariant cellData(const QModelIndex& index, int role) const override;

    std::vector<std::array<std::string, 2>> m_rows;
};

} // namespace halfwise
