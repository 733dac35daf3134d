#pragma once

#include "app/gui/Banner.h"
#include "app/gui/plans/RulesModel.h"

#include <QLineEdit>
#include <QTableView>

namespace halfwise {

/// The plan as its list of rules, to edit, reorder, remove and add to.
class RulesPanel : public QWidget
{
    Q_OBJECT

public:
    explicit RulesPanel(Document& document, QWidget* parent = nullptr);

    void focusNewRule() { m_new->setFocus(); }

private:
    /// The ones that have a button.
    QList<QAction*> buildActions();
    /// In ascending order.
    std::vector<std::size_t> selectedRules() const;
    void shift(int direction);

    RulesModel m_model;
    QTableView* m_table = new QTableView;
    QLineEdit* m_new = new QLineEdit;
    Banner* m_problem = new Banner(Banner::Closing::ByButton);
};

} // namespace halfwise
