#pragma once

#include "app/gui/Banner.h"
#include "app/gui/Document.h"
#include "app/gui/results/OperationsModel.h"

#include <QLineEdit>
#include <QSortFilterProxyModel>
#include <QTableView>

namespace halfwise {

class ExponentPlot;

/// The last run from the whole to the line: a heat map of all modules, and the selection's histogram and operations.
class OperationsPanel : public QWidget
{
    Q_OBJECT

public:
    explicit OperationsPanel(Document& document, QWidget* parent = nullptr);

signals:
    void runRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    QWidget* buildTable();
    void showAdvice();
    void showSelection();
    void showSource();
    /// Null if no row is current.
    const OperationReport* current() const;

    Document& m_document;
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
