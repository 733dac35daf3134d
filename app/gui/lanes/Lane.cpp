#include "app/gui/lanes/Lane.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QDragEnterEvent>
#include <QHeaderView>
#include <QPainter>
#include <QPainterPath>

namespace halfwise {
namespace {

constexpr double kHoverTint = 0.28;

} // namespace

Lane::Lane(const ModelState& modelState, PlanState& plan, Selection& selection, const QString& name, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan), m_selection(selection),
      m_model(modelState, plan, [this](std::vector<LaneModel::Row>& rows) { collect(ModuleTree::kRoot, rows); }),
      m_title(headingLabel(name))
{
    setObjectName(name + "Lane");
    setAcceptDrops(true);
    m_total->setObjectName("total");

    m_hint->setAlignment(Qt::AlignCenter);
    m_hint->setWordWrap(true);
    m_hint->setForegroundRole(QPalette::PlaceholderText);

    m_list->setAccessibleName(tr("%1 lane").arg(name));
    m_list->setModel(&m_model);
    styleAsList(*m_list); // a tree's view would lay out each of 50,000 rows
    m_list->verticalHeader()->setDefaultSectionSize(fontMetrics().height() + 1);
    m_list->horizontalHeader()->hide();
    m_list->setTextElideMode(Qt::ElideLeft);
    m_list->setSelectionMode(QAbstractItemView::ExtendedSelection);
    m_list->setDragDropMode(QAbstractItemView::DragOnly);
    m_list->viewport()->setAutoFillBackground(false);
    m_list->horizontalHeader()->setSectionResizeMode(LaneModel::NameColumn, QHeaderView::Stretch);
    m_list->horizontalHeader()->resizeSection(LaneModel::SizeColumn, fontMetrics().horizontalAdvance("999.9 MB") + 8);
    addMoveActions(*m_list, plan, selection);

    auto* heading = new QHBoxLayout;
    heading->setContentsMargins(4, 0, 4, 0);
    heading->addWidget(m_title);
    heading->addStretch();
    heading->addWidget(m_total);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(5, 9, 5, 5);
    layout->addLayout(heading);
    layout->addWidget(m_list, 1);
    layout->addWidget(m_hint, 1);
    m_list->hide();
    m_preview->setParent(this);
    m_preview->setObjectName("preview");
    m_preview->setAlignment(Qt::AlignLeft | Qt::AlignTop); // the drag's own label hangs to the pointer's lower right
    m_preview->setMargin(6);
    m_preview->setAutoFillBackground(true);
    m_preview->hide();

    connect(&m_model, &LaneModel::modelReset, this, &Lane::refresh);
    connect(&modelState, &ModelState::opened, this, [this] { m_previewed.reset(); });
    connect(&plan, &PlanState::changed, this, [this] { m_previewed.reset(); });
    connect(m_list, &QTableView::clicked, this,
            [this](const QModelIndex& index) { m_selection.select(index.data(kItemRole).value<Item>()); });
}

void Lane::refresh()
{
    const Look shown = look();
    m_title->setText(shown.title);
    m_title->setToolTip(shown.explanation);
    m_total->setText(shown.total);
    m_hint->setText(shown.hint);
    if (std::exchange(m_color, shown.color) != shown.color)
        update();
    const bool empty = m_model.rowCount({}) == 0;
    // The list may be where the drag began, so it is covered and not hidden.
    m_list->setVisible(!empty);
    m_hint->setVisible(empty);
    m_preview->setVisible(m_hovered);
    if (m_hovered) {
        m_preview->setPalette(QPalette(tinted(palette().color(QPalette::Base), m_color, kHoverTint)));
        m_preview->setGeometry(rect().adjusted(3, m_total->geometry().bottom() + 2, -3, -3));
        m_preview->raise();
    }
}

void Lane::setHovered(bool hovered)
{
    m_hovered = hovered;
    m_previewed.reset();
    refresh();
    update();
}

void Lane::dragEnterEvent(QDragEnterEvent* event)
{
    const std::vector<Item> items = unpackItems(event->mimeData(), m_modelState.generation());
    std::optional<PlanState::Edit> edit = items.empty() ? std::nullopt : editFor(items);
    if (!edit)
        return;
    event->acceptProposedAction();
    setHovered(true);

    const Preview preview = previewOf(edit->resolution);
    m_previewed = std::move(edit);
    m_total->setText(preview.total);
    m_preview->setText(preview.effect);
}

void Lane::dragLeaveEvent(QDragLeaveEvent* /*event*/)
{
    setHovered(false);
}

void Lane::dropEvent(QDropEvent* event)
{
    std::optional<PlanState::Edit> previewed = std::move(m_previewed);
    setHovered(false);
    const std::vector<Item> items = unpackItems(event->mimeData(), m_modelState.generation());
    if (!previewed && !items.empty())
        previewed = editFor(items);
    if (previewed && !items.empty()) {
        m_plan.move(std::move(*previewed));
        event->acceptProposedAction();
    }
}

void Lane::resizeEvent(QResizeEvent* /*event*/)
{
    const bool leavesRoomForNames = width() > fontMetrics().horizontalAdvance("(model) itself 999.9 MB");
    m_list->setColumnHidden(LaneModel::SizeColumn, !m_hasSizes || !leavesRoomForNames);
}

void Lane::paintEvent(QPaintEvent* /*event*/)
{
    const QColor base = palette().color(QPalette::Base);
    const QColor color = m_color;
    QPainterPath card;
    card.addRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5);

    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.fillPath(card, tinted(base, color, m_hovered ? kHoverTint : 0.06));
    painter.strokePath(card, tinted(base, color, m_hovered ? 1 : 0.45));
    painter.setClipPath(card);
    painter.fillRect(0, 0, width(), 4, color);
}

} // namespace halfwise
