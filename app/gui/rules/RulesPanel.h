#pragma once

#include "app/gui/rules/RulesModel.h"
#include "app/gui/widgets/Banner.h"

#include <QLineEdit>
#include <QTableView>

namespace halfwise {

/// Lists the current plan's rules, and lets the user edit, reorder, remove and add rules.
class RulesPanel : public QWidget
{
    Q_OBJECT

public:
    explicit RulesPanel(const ModelState& modelState, PlanState& plan, QWidget* parent = nullptr);

    void focusNewRule() { m_new->setFocus(); }

private:
    /// Adds the actions that edit rules to the rule table, and returns those that also get a button.
    QList<QAction*> buildActions(const PlanState& plan);
    /// Returns the indices of the selected rules, in ascending order.
    std::vector<std::size_t> selectedRules() const;
    void shift(int direction);

    RulesModel m_model;
    QTableView* m_table = new QTableView;
    QLineEdit* m_new = new QLineEdit;
    Banner* m_problem = new Banner(Banner::Closing::ByButton);
};

} // namespace halfwise
