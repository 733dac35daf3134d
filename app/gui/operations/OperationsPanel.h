#pragma once

#include "app/gui/operations/OperationsModel.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/Banner.h"

#include <QLineEdit>
#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

class ExponentPlot;

/// The Operations page, with a heat map of all modules in the last run, and the selection's histogram and operations.
class OperationsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit OperationsPanel(WindowState& state, QWidget* parent = nullptr);

signals:
    void runRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    QWidget* buildTable();
    void showAdvice();
    void showSelection();
    void showSource();
    /// Returns the operation in the table's current row, or null if no row is current.
    const OperationReport* current() const;

    WindowState& m_state;
    Banner* m_advice = new Banner(Banner::Closing::Never);
    QWidget* m_results = nullptr;
    ExponentPlot* m_histogram;
    OperationsModel m_model;
    QSortFilterProxyModel m_sorted;
    QTableView* m_table = new QTableView;
    QLineEdit* m_code = new QLineEdit;
    QLineEdit* m_place = new QLineEdit;
};

} // namespace halfwise
