#pragma once

#include "app/gui/compare/CompareModel.h"
#include "app/gui/controllers/running/ComparisonController.h"
#include "app/gui/state/WindowState.h"

#include <QLineEdit>
#include <QPushButton>
#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

/// The Compare page, which shows the named plans side by side with the figures of their runs and benchmarks.
class ComparePanel : public QWidget
{
    Q_OBJECT

public:
    ComparePanel(WindowState& state, ComparisonController& controller, QWidget* parent = nullptr);

    void focusName() { m_name->setFocus(); }

protected:
    void showEvent(QShowEvent* event) override;

private:
    void buildTable();
    void keepCurrent();
    void addPlainPlans();
    void refresh();
    void refreshButtons();
    /// Returns the index of the selected named plan, or nothing if no named plan is selected.
    std::optional<std::size_t> chosen() const;

    WindowState& m_state;
    ComparisonController& m_controller;
    CompareModel m_model;
    QSortFilterProxyModel m_sorted;
    QTableView* m_table = new QTableView;
    QLineEdit* m_name = new QLineEdit;
    QPushButton* m_keep = new QPushButton;
    QPushButton* m_run = new QPushButton;
    QPushButton* m_measure = new QPushButton;
    QPushButton* m_evaluate = new QPushButton;
    QPushButton* m_use = new QPushButton;
    QPushButton* m_remove = new QPushButton;
};

} // namespace halfwise
