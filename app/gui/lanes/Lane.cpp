#include "app/gui/lanes/Lane.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QBoxLayout>
#include <QDragEnterEvent>
#include <QHeaderView>
#include <QPainter>
#include <QPainterPath>

namespace halfwise {
namespace {

constexpr double kHoverTint = 0.28;

} // namespace

Lane::Lane(const ModelState& modelState, PlanState& plan, Selection& selection, const LaneStyle& style, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan), m_selection(selection), m_precision(style.precision),
      m_model(modelState, plan, m_precision)
{
    const QString name = qt(m_precision.name());
    setObjectName(name + "Lane");
    setAcceptDrops(true);

    QLabel* title = headingLabel(name);
    const FloatLimits limits = limitsOf(m_precision.compute);
    title->setToolTip(tr("Holds %1 to %2, in steps of up to %3 of the value")
                          .arg(qt(formatNumber(limits.smallestSubnormal, 2)), qt(formatNumber(limits.largest)),
                               qt(formatNumber(limits.epsilon, 2))));
    m_total->setObjectName("total");

    m_hint->setText(tr("Drag modules here,\nor select them and press %1").arg(style.key));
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
    heading->addWidget(title);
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
    const Totals& totals = m_plan.totals(ModuleTree::kRoot);
    m_total->setText(qt(formatBytes(totals.bytes[m_precision.compute])));
    const bool empty = m_model.rowCount({}) == 0;
    // The list may be where the drag began, so it is covered and not hidden.
    m_list->setVisible(!empty);
    m_hint->setVisible(empty);
    m_preview->setVisible(m_hovered);
    if (m_hovered) {
        m_preview->setPalette(QPalette(tinted(palette().color(QPalette::Base), laneColor(m_precision), kHoverTint)));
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
    if (items.empty())
        return;
    event->acceptProposedAction();
    setHovered(true);

    m_previewed = m_plan.prepareMove(items, m_precision);
    const Totals& now = m_plan.totals(ModuleTree::kRoot);
    const Totals after = sumOfAll(*m_modelState.tree(), m_previewed->resolution);
    const std::uint64_t gain =
        std::max(after.bytes[m_precision.compute], now.bytes[m_precision.compute]) - now.bytes[m_precision.compute];
    m_total->setText(qt("→ " + formatBytes(after.bytes[m_precision.compute])));
    m_preview->setText(tr("+%1 here\n%2 in all").arg(qt(formatBytes(gain)), qt(formatBytes(after.allBytes()))));
}

void Lane::dragLeaveEvent(QDragLeaveEvent* /*event*/)
{
    setHovered(false);
}

void Lane::dropEvent(QDropEvent* event)
{
    std::optional<PlanState::Edit> previewed = std::move(m_previewed);
    setHovered(false);
    if (const std::vector<Item> items = unpackItems(event->mimeData(), m_modelState.generation()); !items.empty()) {
        m_plan.move(previewed ? std::move(*previewed) : m_plan.prepareMove(items, m_precision));
        event->acceptProposedAction();
    }
}

void Lane::paintEvent(QPaintEvent* /*event*/)
{
    const QColor base = palette().color(QPalette::Base);
    const QColor color = laneColor(m_precision);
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
