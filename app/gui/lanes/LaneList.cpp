#include "app/gui/lanes/LaneList.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QApplication>
#include <QBoxLayout>
#include <QHeaderView>
#include <QKeyEvent>

namespace halfwise {

LaneList::LaneList(QWidget& lane, const QString& name, LaneModel& rows, PlanState& plan, Selection& selection)
    : QFrame(&lane), m_lane(lane), m_count(mutedLabel())
{
    setFrameStyle(QFrame::Box | QFrame::Plain);
    setBackgroundRole(QPalette::Base);
    setForegroundRole(QPalette::Mid);
    setAutoFillBackground(true);
    hide();

    m_table->setObjectName(name + "LaneRows");
    m_table->setAccessibleName(tr("Rows of the %1 lane").arg(name));
    m_table->setModel(&rows);
    styleAsList(*m_table); // a tree's view would lay out each of 50,000 rows
    m_table->horizontalHeader()->hide();
    m_table->setTextElideMode(Qt::ElideLeft);
    m_table->setSelectionMode(QAbstractItemView::ExtendedSelection);
    m_table->setDragDropMode(QAbstractItemView::DragOnly);
    m_table->horizontalHeader()->setSectionResizeMode(LaneModel::NameColumn, QHeaderView::Stretch);
    m_table->horizontalHeader()->resizeSection(LaneModel::SizeColumn, fontMetrics().horizontalAdvance("999.9 MB") + 12);
    addMoveActions(*m_table, plan, selection);
    m_inTree->setObjectName("showLaneInTree");

    auto* heading = new QHBoxLayout;
    heading->setContentsMargins(3, 0, 0, 0);
    heading->addWidget(m_count, 1);
    heading->addWidget(m_inTree);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(6, 6, 6, 6);
    layout->setSpacing(4);
    layout->addLayout(heading);
    layout->addWidget(m_table, 1);

    connect(&rows, &LaneModel::modelReset, this, [this, &rows] {
        if (isVisible())
            rows.rows().empty() ? hide() : fit();
    });
    connect(m_table, &QTableView::clicked, this,
            [&selection](const QModelIndex& index) { selection.select(index.data(kItemRole).value<Item>()); });
    connect(m_inTree, &QPushButton::clicked, this, [this, &selection] {
        hide();
        emit selection.filterWanted(m_filter);
    });
}

void LaneList::open(const QString& filter, bool hasSizes, bool isMovable)
{
    m_table->setDragEnabled(isMovable);
    m_filter = filter;
    m_inTree->setVisible(!filter.isEmpty());
    m_table->setColumnHidden(LaneModel::SizeColumn, !hasSizes);
    setParent(m_lane.window());
    fit();
    show();
    raise();
    m_table->setFocus();
    qApp->installEventFilter(this);
}

void LaneList::fit()
{
    constexpr int kMostRows = 18;
    const int rows = m_table->model()->rowCount();
    const QString count = qt(formatCount(static_cast<std::uint64_t>(rows), "item", "items"));
    m_count->setText(m_table->dragEnabled() ? tr("%1, to drag to other lanes").arg(count) : count);
    const QPoint corner = m_lane.mapTo(window(), m_lane.rect().bottomLeft()) + QPoint(0, 3);
    const int wide = std::min(fontMetrics().averageCharWidth() * 70, window()->width());
    const int high = std::min(rows, kMostRows) * m_table->verticalHeader()->defaultSectionSize() +
                     m_inTree->sizeHint().height() + 20;
    setGeometry(std::min(corner.x(), window()->width() - wide), corner.y(), wide,
                std::min(high, window()->height() - corner.y()));
}

void LaneList::hideEvent(QHideEvent* /*event*/)
{
    qApp->removeEventFilter(this);
    hide(); // it stays closed when a window that was minimised comes back
}

bool LaneList::eventFilter(QObject* watched, QEvent* event)
{
    const QWidget* target = qobject_cast<QWidget*>(watched);
    if (!target || target->window() != window())
        return false;
    const QEvent::Type type = event->type();
    if ((type == QEvent::ShortcutOverride || type == QEvent::KeyPress) &&
        static_cast<QKeyEvent*>(event)->key() == Qt::Key_Escape) {
        event->accept(); // Escape would otherwise cancel a job
        if (type == QEvent::KeyPress) {
            m_lane.setFocus();
            hide();
        }
        return true;
    }
    const bool isElsewhere = !isAncestorOf(target) && !m_lane.isAncestorOf(target);
    if ((type == QEvent::MouseButtonPress && isElsewhere) || (type == QEvent::Resize && target == window()))
        hide();
    return false;
}

} // namespace halfwise
