#pragma once

#include "app/gui/state/plan/NamedPlans.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// A table of the named plans and the current plan. Editing a name renames a plan, or names the current one.
class CompareModel : public TableModel
{
    Q_OBJECT

public:
    /// The Qt data role that gives a cell's number divided by the largest number in its column.
    static constexpr int kShareRole = Qt::UserRole;
    static constexpr int kSortRole = Qt::UserRole + 1;

    explicit CompareModel(const PlanState& plan, NamedPlans& namedPlans, QObject* parent = nullptr);

    void refresh();
    const std::vector<NamedPlan>& plans() const { return m_plans; }
    const std::vector<PlanFigures>& figures() const { return m_figures; }

    QVariant cellData(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

private:
    QVariant metricData(const PlanFigures& plan, std::size_t metric, int role) const;
    std::size_t size() const override { return m_plans.size(); }
    const PlanState& m_plan;
    NamedPlans& m_namedPlans;
    std::vector<NamedPlan> m_plans;
    std::vector<PlanFigures> m_figures;
    std::vector<std::string> m_metrics; ///< The names of the columns that follow `PlanFigures::ColumnCount`.
};

} // namespace halfwise
