#pragma once

#include "app/gui/lanes/Lane.h"

#include <QGridLayout>
#include <QScrollArea>

namespace halfwise {

/// Holds the lanes: those of the dtypes and of autocast, and then one for each low-bit format in use. They stand in one
/// row while that leaves each some width. Beyond that, they stack in columns, and at last the formats scroll.
class LaneRow : public QWidget
{
    Q_OBJECT

public:
    LaneRow(const ModelState& modelState, PlanState& plan, Selection& selection, QWidget* parent = nullptr);

    QSize minimumSizeHint() const override;

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    /// Makes and deletes the formats' lanes, so that they are those of the plan's state.
    void followFormats();
    void arrange();

    const ModelState& m_modelState;
    PlanState& m_plan;
    Selection& m_selection;
    std::vector<Lane*> m_dtypeLanes;
    std::vector<Lane*> m_autocastLanes;
    std::vector<std::pair<LowBitFormat, Lane*>> m_formatLanes;
    QHBoxLayout* m_row = new QHBoxLayout(this);
    QGridLayout* m_fixedGrid = new QGridLayout;
    QGridLayout* m_formatGrid = new QGridLayout;
    QScrollArea* m_formatArea = new QScrollArea;
};

} // namespace halfwise
