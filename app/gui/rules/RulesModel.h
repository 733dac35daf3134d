#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/TableModel.h"

namespace halfwise {

/// A table of the current plan's rules, in order. Each edit is one undo step.
class RulesModel : public TableModel
{
    Q_OBJECT

public:
    enum Column { Match, Type, ColumnCount };

    explicit RulesModel(const ModelState& modelState, PlanState& plan, QObject* parent = nullptr);

    /// Edits the plan's rules as one undo step. If `change` throws or the new rules do not fit the open network, emits
    /// `refused`, changes nothing and returns false.
    bool edit(const QString& description, const std::function<void(std::vector<Rule>&)>& change);

    QVariant cellData(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

signals:
    void refused(const QString& message);

private:
    std::size_t size() const override { return m_rules.size(); }
    void follow();

    const ModelState& m_modelState;
    PlanState& m_plan;
    std::vector<Rule> m_rules;
};

} // namespace halfwise
