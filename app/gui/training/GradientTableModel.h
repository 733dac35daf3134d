#pragma once

#include "app/gui/state/ModelState.h"
#include "app/gui/state/TrainingRuns.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table with a row for each module that has gradients in the chosen training step.
class GradientTableModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Name, Type, Largest, Flushed, Lost, ColumnCount };
    static constexpr int kSortRole = kItemRole + 1;

    explicit GradientTableModel(const ModelState& modelState, const TrainingRuns& training, QObject* parent = nullptr);

    /// Returns the index of a module's row, which is invalid if the module has none.
    QModelIndex indexOf(std::size_t module) const;

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rows.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override
    {
        return QAbstractTableModel::flags(index) | (index.isValid() ? Qt::ItemIsDragEnabled : Qt::NoItemFlags);
    }
    QStringList mimeTypes() const override { return {kItemsMimeType}; }
    QMimeData* mimeData(const QModelIndexList& indexes) const override
    {
        return packItems(indexes, m_modelState.generation());
    }

private:
    struct Row {
        std::size_t module;
        std::string path;
        ModuleTraining measured;
    };

    void refresh();

    const ModelState& m_modelState;
    const TrainingRuns& m_training;
    std::vector<Row> m_rows;
};

} // namespace halfwise
