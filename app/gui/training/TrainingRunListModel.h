#pragma once

#include "app/gui/state/TrainingRuns.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table with a row for each training run. A row's check box shows or hides that run's curves.
class TrainingRunListModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Label, Optimizer, Steps, Loss, ColumnCount };

    explicit TrainingRunListModel(TrainingRuns& runs, QObject* parent = nullptr);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_runs.all().size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    TrainingRuns& m_runs;
};

} // namespace halfwise
