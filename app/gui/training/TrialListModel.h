#pragma once

#include "app/gui/training/Trials.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A row for each training run, with its colour. Its check box shows or hides its curves.
class TrialListModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Label, Optimizer, Steps, Loss, ColumnCount };

    explicit TrialListModel(Trials& trials, QObject* parent = nullptr);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_trials.all().size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    Trials& m_trials;
};

} // namespace halfwise
