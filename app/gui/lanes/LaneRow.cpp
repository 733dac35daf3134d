#include "app/gui/lanes/LaneRow.h"

#include "app/gui/lanes/AddLaneButton.h"
#include "app/gui/lanes/AutocastLane.h"
#include "app/gui/lanes/DTypeLane.h"
#include "app/gui/lanes/EncodingLane.h"
#include "app/gui/lanes/FormatLane.h"
#include "app/gui/lanes/LaneLayout.h"
#include "app/gui/widgets/Style.h"

#include <QDragEnterEvent>
#include <QMimeData>
#include <QWindow>

namespace halfwise {

LaneRow::LaneRow(const ModelState& modelState, PlanState& plan, Selection& selection, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan), m_selection(selection),
      m_addLane(new AddLaneButton(modelState, plan)),
      m_advice(mutedLabel(tr("Drag modules onto a lane to change their precision.")))
{
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Fixed);
    m_tray->setObjectName("laneTray");
    for (const LaneStyle& lane : kLanes)
        m_dtypeLanes.push_back(new DTypeLane(modelState, plan, selection, lane, m_tray));
    for (const bool isOn : {true, false})
        m_autocastLanes.push_back(new AutocastLane(modelState, plan, selection, isOn, m_tray));
    m_addLane->setParent(this);
    m_advice->setParent(this);

    // A change of the plan reaches the lanes of formats after this row, but they report their new content themselves.
    connect(&modelState, &ModelState::opened, this, &LaneRow::followEncodings);
    connect(&modelState, &ModelState::opened, this, &LaneRow::followFormats);
    connect(&plan, &PlanState::changed, this, &LaneRow::followFormats);
    connect(&plan, &PlanState::lanesChanged, this, &LaneRow::followFormats);
}

LaneRow::~LaneRow()
{
    delete m_tray;
}

QSize LaneRow::minimumSizeHint() const
{
    return {fontMetrics().averageCharWidth() * 50, fontMetrics().height() * 2 + 12};
}

void LaneRow::showEvent(QShowEvent* /*event*/)
{
    if (QWindow* handle = window()->windowHandle())
        handle->installEventFilter(this);
}

void LaneRow::resizeEvent(QResizeEvent* /*event*/)
{
    arrange();
}

bool LaneRow::eventFilter(QObject* watched, QEvent* event)
{
    if (event->type() == QEvent::DragEnter && watched == window()->windowHandle() && isVisible()) {
        const auto& drag = static_cast<QDragEnterEvent&>(*event);
        if (drag.mimeData()->hasFormat(kItemsMimeType))
            grow(drag.position().toPoint());
    } else if (event->type() == QEvent::DragLeave || event->type() == QEvent::Drop) {
        shrink();
    }
    return false;
}

void LaneRow::followEncodings()
{
    for (Lane* lane : std::exchange(m_encodingLanes, {}))
        lane->retire();
    for (const std::string& encoding : EncodingLane::encodingsOf(*m_modelState.tree())) {
        Lane* lane = m_encodingLanes.emplace_back(new EncodingLane(m_modelState, m_plan, m_selection, encoding, this));
        lane->show();
        connect(lane, &Lane::contentChanged, this, &LaneRow::arrange);
    }
}

void LaneRow::followFormats()
{
    auto before = std::exchange(m_formatLanes, {});
    for (const LowBitFormat& format : m_plan.formatLanes()) {
        const auto known = std::ranges::find_if(before, [&](const auto& entry) { return entry.first == format; });
        Lane* lane = known == before.end() ? nullptr : std::exchange(known->second, nullptr);
        if (!lane) {
            lane = new FormatLane(m_modelState, m_plan, m_selection, format, m_tray);
            lane->show();
            connect(lane, &Lane::contentChanged, this, &LaneRow::arrange);
        }
        m_formatLanes.emplace_back(format, lane);
    }
    for (const auto& [format, lane] : before) {
        if (lane)
            lane->retire();
    }
    arrange();
}

std::vector<Lane*> LaneRow::targets() const
{
    std::vector<Lane*> all = m_dtypeLanes;
    for (const auto& [format, lane] : m_formatLanes)
        all.push_back(lane);
    if (m_plan.current().autocast)
        all.insert(all.end(), m_autocastLanes.begin(), m_autocastLanes.end());
    return all;
}

void LaneRow::arrange()
{
    if (isGrown())
        return;
    std::vector<Lane*> all = targets();
    const std::size_t inTray = all.size();
    all.insert(all.end(), m_encodingLanes.begin(), m_encodingLanes.end());
    const auto widths = [&](bool areCompact) {
        std::vector<LaneWidth> each(all.size());
        std::ranges::transform(all, each.begin(), [&](const Lane* lane) { return lane->widthInBar(areCompact); });
        return each;
    };
    m_addLane->setText(m_formatLanes.size() < 3 ? tr("Add a Format") : tr("Add"));
    const QSize button = m_addLane->sizeHint();
    const QRect area = rect().adjusted(0, 0, -button.width() - 4, 0);
    const bool areCompact = !fitInOneRow(widths(false), area.width());
    const std::vector<QRect> cells = layOutLanes(widths(areCompact), area, 1);
    for (std::size_t index = 0; index < all.size(); ++index) {
        all[index]->setCompact(areCompact);
        const int spare = all[index]->isChip() ? std::max(cells[index].height() - button.height(), 0) : 0;
        all[index]->setGeometry(cells[index].adjusted(0, spare / 2, 0, -spare / 2));
    }
    m_tray->setGeometry(0, 0, cells[inTray - 1].right() + 1, height());
    const int right = cells.back().right();
    m_addLane->setGeometry({{right + 5, (height() - button.height()) / 2}, button});
    const int adviceLeft = m_addLane->geometry().right() + 12;
    m_advice->setGeometry(adviceLeft, 0, m_advice->sizeHint().width(), height());
    m_advice->setVisible(m_advice->geometry().right() < width());
}

void LaneRow::grow(QPoint pointer)
{
    constexpr int kMargin = 6;
    if (isGrown())
        return;
    const std::vector<Lane*> all = targets();
    const int line = fontMetrics().height();
    const QRect bar(mapTo(window(), QPoint()), size());
    const auto hovered =
        std::ranges::find_if(all, [&](const Lane* lane) { return lane->geometry().contains(pointer - bar.topLeft()); });

    const LaneWidth target{fontMetrics().horizontalAdvance("int4_g128_asym → 99.9 MB"), window()->width()};
    const bool isCrowded = std::ssize(all) * (target.least + kMargin) > window()->width() - kMargin * 2;
    QRect tray(0, 0, window()->width(), line * (isCrowded ? 10 : 8));
    const QRect area = tray.marginsRemoved(QMargins() + kMargin);
    std::vector<QRect> cells = layOutLanes(std::vector(all.size(), target), area, isCrowded ? 2 : 1);
    if (hovered == all.end()) { // a short slip of the mouse must not end on a lane
        const int bottom =
            std::min(bar.top() - kMargin + tray.height(), std::max(pointer.y() - line * 2, bar.bottom()));
        tray.moveBottom(pointer.y() < bar.top() ? bar.top() + tray.height() : bottom);
    } else {
        const auto cell = static_cast<std::size_t>(hovered - all.begin());
        bringCellTo(cells, cell, pointer.x(), area);
        tray.moveTop(
            std::clamp(bar.top() - kMargin, pointer.y() - cells[cell].bottom(), pointer.y() - cells[cell].top()));
    }
    tray.moveTop(std::max(tray.top(), 0));

    m_tray->setParent(window());
    m_tray->setFrameShape(QFrame::StyledPanel);
    m_tray->setAutoFillBackground(true);
    m_tray->setGeometry(tray);
    for (std::size_t index = 0; index < all.size(); ++index) {
        all[index]->setGeometry(cells[index]);
        all[index]->setTarget(true);
    }
    m_tray->show();
    m_tray->raise();
}

void LaneRow::shrink()
{
    if (!isGrown())
        return;
    m_tray->setParent(this);
    m_tray->setFrameShape(QFrame::NoFrame);
    m_tray->setAutoFillBackground(false);
    for (Lane* lane : m_tray->findChildren<Lane*>())
        lane->setTarget(false);
    arrange();
    m_tray->show();
}

} // namespace halfwise
