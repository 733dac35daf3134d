#pragma once

#include "app/gui/plots/ExponentPlot.h"
#include "app/gui/training/GradientTableModel.h"

#include <QSortFilterProxyModel>
#include <QSplitter>
#include <QTableView>

namespace halfwise {

/// The chosen step's gradients: the selection's histogram, and what each module loses.
class GradientsPanel : public QSplitter
{
    Q_OBJECT

public:
    explicit GradientsPanel(Document& document, QWidget* parent = nullptr);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void showHistogram();
    void showSelection();

    Document& m_document;
    GradientTableModel m_model;
    QSortFilterProxyModel m_sorted;
    ExponentPlot* m_plot = new ExponentPlot(m_document);
    QTableView* m_table = new QTableView;
    bool m_selecting = false; ///< while the view and the document tell each other of a selection
};

} // namespace halfwise
