#pragma once

#include "app/gui/Workflow.h"
#include "app/gui/plans/CompareModel.h"

#include <QLineEdit>
#include <QPushButton>
#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

/// Named plans side by side, with what runs and measurements have shown of each.
class ComparePanel : public QWidget
{
    Q_OBJECT

public:
    ComparePanel(Document& document, Workflow& workflow, QWidget* parent = nullptr);

    void focusName() { m_name->setFocus(); }

protected:
    void showEvent(QShowEvent* event) override;

private:
    void buildTable();
    void keepCurrent();
    void addPlainPlans();
    void refresh();
    void refreshButtons();
    /// Absent for the row of a current plan with no name.
    std::optional<std::size_t> chosen() const;

    Document& m_document;
    Workflow& m_workflow;
    CompareModel m_model;
    QSortFilterProxyModel m_sorted;
    QTableView* m_table = new QTableView;
    QLineEdit* m_name = new QLineEdit;
    QPushButton* m_keep = new QPushButton;
    QPushButton* m_run = new QPushButton;
    QPushButton* m_measure = new QPushButton;
    QPushButton* m_use = new QPushButton;
    QPushButton* m_remove = new QPushButton;
};

} // namespace halfwise
