#include "app/gui/lanes/LaneRow.h"

#include "app/gui/lanes/AddLaneButton.h"
#include "app/gui/lanes/AutocastLane.h"
#include "app/gui/lanes/DTypeLane.h"
#include "app/gui/lanes/FormatLane.h"

namespace halfwise {
namespace {

/// Puts the lanes into a grid of equal cells, down one column after another.
void fillGrid(QGridLayout& grid, const std::vector<Lane*>& lanes, int rows)
{
    const int count = static_cast<int>(lanes.size());
    for (int place = 0; Lane * lane : lanes) {
        const int row = place % rows;
        const int column = place++ / rows;
        if (grid.itemAtPosition(row, column) && grid.itemAtPosition(row, column)->widget() == lane)
            continue;
        grid.removeWidget(lane);
        grid.addWidget(lane, row, column);
    }
    for (int row = 0; row < grid.rowCount(); ++row)
        grid.setRowStretch(row, row < rows ? 1 : 0);
    for (int column = 0; column < grid.columnCount(); ++column)
        grid.setColumnStretch(column, column * rows < count ? 1 : 0);
    grid.setVerticalSpacing(rows > 2 ? 3 : 5);
}

} // namespace

LaneRow::LaneRow(const ModelState& modelState, PlanState& plan, Selection& selection, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan), m_selection(selection)
{
    for (const LaneStyle& lane : kLanes)
        m_dtypeLanes.push_back(new DTypeLane(modelState, plan, selection, lane, this));
    for (const bool isOn : {true, false})
        m_autocastLanes.push_back(new AutocastLane(modelState, plan, selection, isOn, this));
    auto* formats = new QWidget;
    formats->setLayout(m_formatGrid);
    m_formatGrid->setContentsMargins({});
    m_formatArea->setWidget(formats);
    m_formatArea->setWidgetResizable(true);
    m_formatArea->setFrameShape(QFrame::NoFrame);
    m_formatArea->setFocusPolicy(Qt::NoFocus);
    m_formatArea->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    m_formatArea->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    m_row->setContentsMargins({});
    m_row->addLayout(m_fixedGrid);
    m_row->addWidget(m_formatArea);
    m_row->addWidget(new AddLaneButton(modelState, plan));
    arrange();

    connect(&modelState, &ModelState::opened, this, &LaneRow::followFormats);
    connect(&plan, &PlanState::changed, this, &LaneRow::followFormats);
    connect(&plan, &PlanState::lanesChanged, this, &LaneRow::followFormats);
}

QSize LaneRow::minimumSizeHint() const
{
    const QSize lane = m_dtypeLanes[0]->minimumSizeHint();
    return {lane.width() * 5, lane.height() * 3};
}

void LaneRow::resizeEvent(QResizeEvent* /*event*/)
{
    arrange();
}

void LaneRow::followFormats()
{
    auto before = std::exchange(m_formatLanes, {});
    for (const LowBitFormat& format : m_plan.formatLanes()) {
        const auto known = std::ranges::find_if(before, [&](const auto& entry) { return entry.first == format; });
        m_formatLanes.emplace_back(format, known == before.end()
                                               ? new FormatLane(m_modelState, m_plan, m_selection, format)
                                               : std::exchange(known->second, nullptr));
    }
    for (const auto& [format, lane] : before) {
        if (!lane)
            continue;
        m_formatGrid->removeWidget(lane);
        lane->hide();
        lane->setObjectName({});
        lane->deleteLater(); // its own button or menu may have removed it
    }
    arrange();
}

void LaneRow::arrange()
{
    std::vector<Lane*> fixed = m_dtypeLanes;
    if (m_plan.current().autocast)
        fixed.insert(fixed.end(), m_autocastLanes.begin(), m_autocastLanes.end());
    std::vector<Lane*> formats;
    for (const auto& [format, lane] : m_formatLanes)
        formats.push_back(lane);

    const int fixedWidth = fontMetrics().horizontalAdvance("(model), the rest") + 12;
    const int formatWidth = fontMetrics().horizontalAdvance("int4_g128_asym  99.9 MB") + 18;
    const int fixedCount = static_cast<int>(fixed.size());
    const int formatCount = static_cast<int>(formats.size());
    const int room = width() - fontMetrics().horizontalAdvance("lane") * 2;
    const int fixedRows = formatCount > 0 && fixedCount * fixedWidth + formatCount * formatWidth > room ? 2 : 1;
    const int fixedColumns = fixedCount / fixedRows;
    // Narrow columns, which may leave out the totals, are better than lanes that are scrolled out of sight.
    const int formatRoom = room - fixedColumns * fixedWidth;
    const int mostRows = std::max((height() + 3) / (m_dtypeLanes[0]->minimumSizeHint().height() + 3), 1);
    const int mostColumns = std::max(
        {formatRoom / formatWidth, 1, std::min((formatCount + mostRows - 1) / mostRows, formatRoom / fixedWidth)});
    const int formatRows = std::max((formatCount + mostColumns - 1) / mostColumns, 1);
    const int formatColumns = (formatCount + formatRows - 1) / formatRows;
    fillGrid(*m_fixedGrid, fixed, fixedRows);
    fillGrid(*m_formatGrid, formats, formatRows);
    m_formatArea->setVisible(formatCount > 0);
    m_row->setStretch(0, fixedColumns * fixedWidth);
    m_row->setStretch(1, std::min(formatColumns * formatWidth, std::max(formatRoom, formatWidth)));
}

} // namespace halfwise
