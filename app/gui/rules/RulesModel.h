#pragma once

#include "app/gui/state/PlanState.h"

#include <QAbstractTableModel>

namespace halfwise {

/// A table of the current plan's rules, in order. Each edit is one undo step.
class RulesModel : public QAbstractTableModel
{
    Q_OBJECT

public:
    enum Column { Match, Type, ColumnCount };

    explicit RulesModel(const ModelState& modelState, PlanState& plan, QObject* parent = nullptr);

    /// Edits the rules as one undo step. If `change` throws or the new rules do not fit the model, emits `refused`,
    /// changes nothing and returns false.
    bool edit(const QString& description, const std::function<void(std::vector<Rule>&)>& change);

    int rowCount(const QModelIndex& parent) const override
    {
        return parent.isValid() ? 0 : static_cast<int>(m_rules.size());
    }
    int columnCount(const QModelIndex& parent) const override { return parent.isValid() ? 0 : ColumnCount; }
    QVariant data(const QModelIndex& index, int role) const override;
    bool setData(const QModelIndex& index, const QVariant& value, int role) override;
    Qt::ItemFlags flags(const QModelIndex& index) const override;

signals:
    void refused(const QString& message);

private:
    void follow();

    const ModelState& m_modelState;
    PlanState& m_plan;
    std::vector<Rule> m_rules;
};

} // namespace halfwise
