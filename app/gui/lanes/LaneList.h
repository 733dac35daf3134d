#pragma once

#include "app/gui/lanes/LaneModel.h"
#include "app/gui/state/Selection.h"

#include <QLabel>
#include <QPushButton>
#include <QTableView>

namespace halfwise {

/// All rows of a lane, in a panel that opens beneath it. The rows can be dragged to other lanes. Escape or a click
/// elsewhere closes it. It is a part of the window and no popup, since a popup's grab would disturb the drag.
class LaneList : public QFrame
{
    Q_OBJECT

public:
    /// `name` is that of the lane.
    LaneList(QWidget& lane, const QString& name, LaneModel& rows, PlanState& plan, Selection& selection);

    /// `filter` finds the lane's content in the module tree, and may be empty.
    void open(const QString& filter, bool hasSizes, bool isMovable);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void hideEvent(QHideEvent* event) override;
    void mousePressEvent(QMouseEvent* /*event*/) override {}

private:
    void fit();

    QWidget& m_lane;
    QString m_filter;
    QLabel* m_count;
    QPushButton* m_inTree = new QPushButton(tr("Show in the Tree"));
    QTableView* m_table = new QTableView;
};

} // namespace halfwise
