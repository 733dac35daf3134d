#include "app/gui/lanes/Lane.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QApplication>
#include <QDrag>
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

    m_heading->setSpacing(4);
    m_title->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    m_heading->addWidget(m_title, 1);
    m_heading->addWidget(m_total);
    for (QWidget* body : std::initializer_list<QWidget*>{m_list, m_hint})
        body->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    auto* layout = new QVBoxLayout(this);
    layout->setSizeConstraint(QLayout::SetNoConstraint);
    layout->addLayout(m_heading);
    layout->addWidget(m_list, 1);
    layout->addWidget(m_hint, 1);
    layout->addStretch();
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

QSize Lane::minimumSizeHint() const
{
    return {fontMetrics().horizontalAdvance("fp16 999 MB"), fontMetrics().height() + 8};
}

void Lane::setEmptyControl(QWidget* control)
{
    m_emptyControl = control;
    m_heading->addWidget(control);
}

void Lane::showBody()
{
    const bool empty = m_model.rowCount({}) == 0;
    const int lines = (height() - minimumSizeHint().height()) / fontMetrics().height();
    m_list->setVisible(!empty && lines >= std::min(m_model.rowCount({}), 2));
    m_list->setVerticalScrollBarPolicy(lines >= 2 ? Qt::ScrollBarAsNeeded : Qt::ScrollBarAlwaysOff);
    m_hint->setVisible(empty && lines >= 3);
    const int spare = width() - m_title->sizeHint().width() - m_total->sizeHint().width() - m_heading->spacing();
    const int inset = spare > 18 ? 4 : 0;
    m_heading->setContentsMargins(inset, 0, inset, 0);
    const bool showsControl = m_emptyControl && empty && !m_hovered;
    if (m_emptyControl)
        m_emptyControl->setVisible(showsControl);
    m_total->setVisible(!showsControl && (spare >= 8 || m_hovered)); // the name matters more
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
    showBody();
    // The list may be where the drag began, so it is covered and not hidden.
    m_preview->setVisible(m_hovered);
    if (m_hovered) {
        m_preview->setPalette(QPalette(tinted(palette().color(QPalette::Base), m_color, kHoverTint)));
        m_preview->setGeometry(rect().adjusted(3, m_title->geometry().bottom() + 2, -3, -3));
        m_preview->raise();
    }
}

void Lane::setHovered(bool hovered)
{
    m_hovered = hovered;
    m_previewed.reset();
    delete m_refusal;
    refresh();
    update();
}

Lane::Preview Lane::previewOfBytes(Precision precision, const Resolution& after) const
{
    const std::uint64_t now = m_plan.totals(ModuleTree::kRoot).bytesIn(precision);
    const Totals totals = sumOfAll(*m_modelState.tree(), after);
    const std::uint64_t then = totals.bytesIn(precision);
    return {
        qt("→ " + formatBytes(then)),
        tr("+%1 here\n%2 in all").arg(qt(formatBytes(std::max(then, now) - now)), qt(formatBytes(totals.allBytes())))};
}

void Lane::explainRefusal(const QString& reason)
{
    m_refusal = new Banner(Banner::Closing::Never, window());
    m_refusal->setObjectName("laneRefusal");
    m_refusal->setAttribute(Qt::WA_TransparentForMouseEvents);
    const int wide = fontMetrics().averageCharWidth() * 70;
    const QPoint corner = mapTo(window(), rect().bottomLeft());
    m_refusal->display(reason, severityColor(Severity::Error));
    m_refusal->setGeometry(std::min(corner.x(), window()->width() - wide - 6), corner.y() + 4, wide,
                           m_refusal->heightForWidth(wide));
}

void Lane::dragEnterEvent(QDragEnterEvent* event)
{
    const std::vector<Item> items = unpackItems(event->mimeData(), m_modelState.generation());
    std::optional<PlanState::Edit> edit;
    try {
        edit = items.empty() ? std::nullopt : editFor(items);
    } catch (const Error& error) {
        event->acceptProposedAction(); // otherwise the lane would not hear that the drag has left
        setHovered(true);
        m_preview->setText(tr("Does not fit"));
        explainRefusal(qt(error.what()));
    }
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
    try {
        if (!previewed && !items.empty())
            previewed = editFor(items);
    } catch (const Error& error) {
        emit m_plan.refused(qt(error.what()));
        event->ignore();
    }
    if (previewed && !items.empty()) {
        m_plan.move(std::move(*previewed));
        event->acceptProposedAction();
    }
}

void Lane::mousePressEvent(QMouseEvent* event)
{
    const bool takesRows = event->button() == Qt::LeftButton && m_model.rowCount({}) > 0;
    m_pressedAt = takesRows ? std::optional(event->pos()) : std::nullopt;
}

void Lane::mouseMoveEvent(QMouseEvent* event)
{
    if (!m_pressedAt || (event->pos() - *m_pressedAt).manhattanLength() < QApplication::startDragDistance())
        return;
    m_pressedAt.reset();
    auto* drag = new QDrag(window());
    drag->setMimeData(packItems(m_model.items(), m_modelState.generation()));
    drag->setPixmap(grab({0, 0, width(), minimumSizeHint().height() + 4}));
    drag->setHotSpot({-14, -14});
    drag->exec(Qt::CopyAction);
}

void Lane::mouseReleaseEvent(QMouseEvent* /*event*/)
{
    if (std::exchange(m_pressedAt, std::nullopt) && !look().filter.isEmpty())
        emit m_selection.filterWanted(look().filter);
}

void Lane::resizeEvent(QResizeEvent* /*event*/)
{
    const bool leavesRoomForNames = width() > fontMetrics().horizontalAdvance("(model), the rest 999.9 MB");
    m_list->setColumnHidden(LaneModel::SizeColumn, !m_hasSizes || !leavesRoomForNames);
    const bool isLow = height() < fontMetrics().height() * 4;
    layout()->setContentsMargins(isLow ? QMargins(4, 5, 4, 2) : QMargins(4, 9, 4, 5));
    layout()->setSpacing(isLow ? 2 : 6);
    showBody();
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
