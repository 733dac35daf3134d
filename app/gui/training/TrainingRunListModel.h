#pragma once

#include "app/gui/state/TrainingRuns.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// A table with a row for each training run. A row's check box shows or hides that run's curves.
class TrainingRunListModel : public TableModel
{
    Q_OBJECT

public:
    enum Column { Label, Optimizer, Steps, Loss, ColumnCount };

    explicit TrainingRunListModel(TrainingRuns& runs, QObject* parent = nullptr);

    QVariant cellData(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    std::size_t size() const override { return m_runs.all().size(); }
    TrainingRuns& m_runs;
};

} // namespace halfwise
