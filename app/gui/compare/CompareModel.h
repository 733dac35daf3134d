#pragma once

#include "app/gui/state/NamedPlans.h"
#include "app/gui/state/PlanState.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table of the named plans and the current plan. Editing a name renames a plan, or names the current one.
class CompareModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    /// The role that gives a cell's number as a share of the largest in its column.
    static constexpr int kShareRole = Qt::UserRole;
    static constexpr int kSortRole = Qt::UserRole + 1;

    explicit CompareModel(const PlanState& plan, NamedPlans& namedPlans, QObject* parent = nullptr);

    void refresh();
    const std::vector<NamedPlan>& plans() const { return m_plans; }
    const std::vector<PlanFigures>& figures() const { return m_figures; }

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_plans.size());
    }
    int columnCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : PlanFigures::ColumnCount;
    }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    const PlanState& m_plan;
    NamedPlans& m_namedPlans;
    std::vector<NamedPlan> m_plans;
    std::vector<PlanFigures> m_figures;
};

} // namespace halfwise
