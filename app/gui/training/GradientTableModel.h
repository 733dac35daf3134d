#pragma once

#include "app/gui/state/TrainingRuns.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// A table with a row for each module that has gradients in the chosen training step.
class GradientTableModel : public ItemTableModel
{
    Q_OBJECT

public:
    enum Column { Name, Type, Peak, Flushed, Lost, ColumnCount };
    static constexpr int kSortRole = kItemRole + 1;

    explicit GradientTableModel(const ModelState& modelState, const TrainingRuns& training, QObject* parent = nullptr);

    /// Returns the index of a module's row, which is invalid if the module has none.
    QModelIndex indexOf(std::size_t module) const;

    QVariant cellData(const QModelIndex& index, int role) const override;

private:
    std::size_t size() const override { return m_rows.size(); }
    struct Row {
        std::size_t module;
        std::string path;
        ModuleTraining measured;
    };

    void refresh();

    const TrainingRuns& m_training;
    std::vector<Row> m_rows;
};

} // namespace halfwise
