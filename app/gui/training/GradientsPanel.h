#pragma once

#include "app/gui/state/WindowState.h"
#include "app/gui/training/GradientTableModel.h"
#include "app/gui/widgets/plots/ExponentPlot.h"

#include <QSortFilterProxyModel>
#include <QSplitter>
#include <QTableView>

namespace halfwise {

/// Shows the gradients of the chosen training step: a histogram for the selection, and a table by module.
class GradientsPanel : public QSplitter
{
    Q_OBJECT

public:
    explicit GradientsPanel(WindowState& state, QWidget* parent = nullptr);

protected:
    void showEvent(QShowEvent* event) override;

private:
    void showHistogram();
    void showSelection();

    WindowState& m_state;
    GradientTableModel m_model;
    QSortFilterProxyModel m_sorted;
    ExponentPlot* m_plot = new ExponentPlot(m_state.model);
    QTableView* m_table = new QTableView;
    bool m_selecting = false; ///< True while the table and the shared selection update each other.
};

} // namespace halfwise
