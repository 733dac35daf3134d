#pragma once

#include "app/gui/lanes/LaneModel.h"
#include "app/gui/state/PlanState.h"
#include "app/gui/state/Selection.h"

#include <QLabel>
#include <QTableView>

namespace halfwise {

/// A card that lists the parts of the model in one precision. Items that are dropped on it move to that precision.
class Lane : public QWidget
{
    Q_OBJECT

public:
    Lane(const ModelState& modelState, PlanState& plan, Selection& selection, const LaneStyle& style,
         QWidget* parent = nullptr);

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dragLeaveEvent(QDragLeaveEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void refresh();
    void setHovered(bool hovered);

    const ModelState& m_modelState;
    PlanState& m_plan;
    Selection& m_selection;
    Precision m_precision;
    LaneModel m_model;
    QLabel* m_total = new QLabel;
    QLabel* m_hint = new QLabel;
    QLabel* m_preview = new QLabel; ///< Shows how many bytes the dragged items would add to this lane.
    QTableView* m_list = new QTableView;
    bool m_hovered = false;
    /// The plan edit that dropping the dragged items on this lane would make. Any change of the plan discards it.
    std::optional<PlanState::Edit> m_previewed;
};

} // namespace halfwise
