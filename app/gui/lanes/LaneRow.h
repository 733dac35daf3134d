#pragma once

#include "app/gui/lanes/Lane.h"

namespace halfwise {

/// One row of lanes: those of the dtypes and of autocast, and one for each low-bit format in the plan or in the file.
/// While modules are dragged in the window, the lanes grow into large targets. They then lie over their neighbours, so
/// nothing else moves, and they keep clear of the place where the drag began.
class LaneRow : public QWidget
{
    Q_OBJECT

public:
    LaneRow(const ModelState& modelState, PlanState& plan, Selection& selection, QWidget* parent = nullptr);
    ~LaneRow() override;

    QSize minimumSizeHint() const override;
    QSize sizeHint() const override { return minimumSizeHint(); }

protected:
    /// Follows the drags in the whole window.
    bool eventFilter(QObject* watched, QEvent* event) override;
    void showEvent(QShowEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    /// Replaces the lanes of the encodings with those of the model that has been opened.
    void followEncodings();
    /// Makes and deletes the formats' lanes, so that they are those of the plan's state.
    void followFormats();
    /// Returns the lanes that take a drop, from left to right.
    std::vector<Lane*> targets() const;
    bool isGrown() const { return m_tray->parentWidget() != this; }
    void arrange();
    /// `pointer` is where the drag is, in the window's coordinates.
    void grow(QPoint pointer);
    void shrink();

    const ModelState& m_modelState;
    PlanState& m_plan;
    Selection& m_selection;
    QPointer<QFrame> m_tray = new QFrame(this); ///< The targets' parent. It is the window's child during a drag.
    std::vector<Lane*> m_dtypeLanes;
    std::vector<Lane*> m_autocastLanes;
    std::vector<std::pair<LowBitFormat, Lane*>> m_formatLanes;
    std::vector<Lane*> m_encodingLanes;
    QAbstractButton* m_addLane;
    QLabel* m_advice;
};

} // namespace halfwise
