#pragma once

#include "app/gui/state/Selection.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/weights/WeightTableModel.h"

#include <QTableView>

namespace halfwise {

/// A sortable table of the tensors and their ranges, whose rows can be dragged. It shows and sets the selection.
class WeightTable : public QTableView
{
    Q_OBJECT

public:
    WeightTable(const ModelState& modelState, PlanState& plan, Selection& selection, WeightScan& scan,
                QWidget* parent = nullptr);

private:
    void showSelection();

    const ModelState& m_modelState;
    Selection& m_selection;
    WeightTableModel m_model;
    bool m_selecting = false; ///< True while the table and the shared selection update each other.
};

} // namespace halfwise
