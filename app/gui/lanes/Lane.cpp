#include "app/gui/lanes/Lane.h"

#include "app/gui/lanes/LaneList.h"
#include "app/gui/widgets/FigureMarks.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QApplication>
#include <QDrag>
#include <QDragEnterEvent>
#include <QPainter>
#include <QPainterPath>

namespace halfwise {
namespace {

constexpr int kLaneInset = 7;

} // namespace

Lane::Lane(const ModelState& modelState, PlanState& plan, Selection& selection, const QString& name, QWidget* parent)
    : QWidget(parent), m_modelState(modelState), m_plan(plan),
      m_model(modelState, plan, [this](std::vector<LaneModel::Row>& rows) { collect(ModuleTree::kRoot, rows); }),
      m_list(new LaneList(*this, name, m_model, plan, selection)), m_title(headingLabel(name)), m_share(mutedLabel()),
      m_content(mutedLabel())
{
    setObjectName(name + "Lane");
    setAccessibleName(tr("%1 lane").arg(name));
    setAcceptDrops(true);
    for (const auto& [label, key] : {std::pair{m_title, "title"},
                                     {m_total, "total"},
                                     {m_share, "share"},
                                     {m_content, "summary"},
                                     {m_preview, "preview"}}) {
        label->setParent(this);
        label->setObjectName(key);
        label->setAttribute(Qt::WA_TransparentForMouseEvents);
    }
    m_preview->setAlignment(Qt::AlignLeft | Qt::AlignTop); // the drag's own label hangs to the pointer's lower right

    connect(&m_model, &LaneModel::modelReset, this, &Lane::showContent);
    connect(&modelState, &ModelState::aboutToOpen, m_list, &QWidget::hide);
}

Lane::~Lane()
{
    delete m_list;
    delete m_refusal;
}

void Lane::retire()
{
    m_list->hide();
    m_list->setParent(this);
    setParent(nullptr);
    m_model.disconnect(this);
    m_plan.disconnect(&m_model);
    m_modelState.disconnect(&m_model);
    deleteLater();
}

void Lane::setEmptyControl(QWidget* control)
{
    m_emptyControl = control;
    control->setParent(this);
}

void Lane::showContent()
{
    m_previewed.reset();
    m_look = look();
    m_summary = {*m_modelState.tree(), m_model.rows(), m_look.holdsTheRest};
    m_content->setForegroundRole(isEmpty() ? QPalette::PlaceholderText : QPalette::WindowText);
    m_total->setText(m_look.total);
    m_share->setText(m_look.share && !isEmpty() ? qt(formatPercent(*m_look.share)) : QString());

    std::vector<std::string> lines{isEmpty() ? "" : tr("%1: %2").arg(m_look.title, m_look.total).toStdString(),
                                   m_look.explanation.toStdString()};
    for (const QString& pattern : m_summary.lines())
        lines.push_back("• " + pattern.toStdString());
    lines.push_back((isEmpty()          ? m_look.hint
                     : m_look.isMovable ? tr("Click to list them all, or drag to move them all.")
                                        : tr("Click to list them all."))
                        .toStdString());
    setToolTip(plainToolTip(lines));
    setAccessibleDescription(m_summary.lines().join(", "));
    setCursor(isEmpty() ? Qt::ArrowCursor : Qt::PointingHandCursor);
    setFocusPolicy(isEmpty() ? Qt::NoFocus : Qt::TabFocus);
    arrange();
    emit contentChanged();
}

std::pair<QString, QString> Lane::compactLines() const
{
    const QString family = qt(familyOf(m_look.title.toStdString()));
    return {family, family != m_look.title ? m_look.title.mid(family.size() + 1)
                    : isEmpty()            ? QString()
                                           : m_look.total};
}

bool Lane::isChip() const
{
    return isEmpty() && !m_isTarget && !(m_isCompact && !compactLines().second.isEmpty());
}

LaneWidth Lane::widthInBar(bool isCompact) const
{
    const auto [first, second] = isCompact ? compactLines() : std::pair(m_look.title, QString());
    const auto widthOf = [](const QLabel* label, const QString& text) {
        return label->fontMetrics().horizontalAdvance(text) + kLaneInset + 1;
    };
    const int name = widthOf(m_title, first) + kLaneInset + (isEmpty() && m_emptyControl ? m_emptyControl->width() : 0);
    const int least = std::max(name, widthOf(m_content, second) + kLaneInset);
    if (isEmpty())
        return {least, least};
    const int share = m_look.share ? widthOf(m_share, m_share->text()) : 0;
    if (isCompact)
        return {least, std::max(least, name + share)};
    const int heading = name + widthOf(m_total, m_look.total) + share;
    return {heading, std::max(heading, m_summary.wantedWidth(fontMetrics()) + kLaneInset * 2 + 2)};
}

void Lane::setCompact(bool isCompact)
{
    if (std::exchange(m_isCompact, isCompact) != isCompact)
        arrange();
}

void Lane::setTarget(bool isTarget)
{
    m_isTarget = isTarget;
    arrange();
}

void Lane::arrange()
{
    const int line = fontMetrics().height();
    const bool isCompact = m_isCompact && !m_isTarget && !m_hovered;
    const bool isOneLine = isChip() && !m_hovered;
    const int top = isOneLine ? (height() - line) / 2 : std::min((height() - line * 2 - 2) / 2, kLaneInset);
    const int right = width() - kLaneInset;

    m_title->setText(isCompact ? compactLines().first : m_look.title);
    int left = kLaneInset;
    for (QLabel* label : {m_title, m_total, m_share}) {
        const int wanted = label->fontMetrics().horizontalAdvance(label->text()) + 1;
        const bool hasPlace = label == m_total ? !isOneLine && !isCompact : !isEmpty() && !m_hovered;
        label->setVisible(label == m_title || (hasPlace && left + wanted <= right));
        label->setGeometry(left, top, std::min(wanted, width() - left), line);
        left += label->isHidden() ? 0 : wanted + kLaneInset;
    }
    if (m_emptyControl) {
        m_emptyControl->move(width() - m_emptyControl->width() - 3, top + (line - m_emptyControl->height()) / 2);
        m_emptyControl->setVisible(isEmpty() && !m_isTarget && !m_hovered);
    }
    const QRect body(kLaneInset, top + line, right - kLaneInset, height() - top - line - 2);
    const bool hasRoomForBoth = body.height() >= line * 3;
    m_content->setText(isCompact   ? fontMetrics().elidedText(compactLines().second, Qt::ElideRight, body.width())
                       : isEmpty() ? tr("Drop here")
                                   : m_summary.line(fontMetrics(), body.width()));
    m_content->setGeometry({body.topLeft(), QSize(body.width(), line)});
    m_content->setVisible(!isOneLine && (!m_hovered || (hasRoomForBoth && !isEmpty())));
    m_preview->setGeometry(body.adjusted(0, hasRoomForBoth ? line + 4 : 0, 0, 0));
    m_preview->setVisible(m_hovered);
    update();
}

void Lane::toggleList()
{
    if (m_list->isVisible() || isEmpty())
        m_list->hide();
    else
        m_list->open(m_look.filter, m_look.share.has_value(), m_look.isMovable);
}

void Lane::setHovered(bool hovered)
{
    m_hovered = hovered;
    m_previewed.reset();
    delete m_refusal;
    m_total->setText(m_look.total);
    arrange();
}

double Lane::shareOf(std::uint64_t bytes) const
{
    return static_cast<double>(bytes) /
           static_cast<double>(std::max<std::uint64_t>(m_plan.totals(ModuleTree::kRoot).allBytes(), 1));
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
    arrange();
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
    const bool takesRows = event->button() == Qt::LeftButton && !isEmpty();
    m_pressedAt = takesRows ? std::optional(event->pos()) : std::nullopt;
}

void Lane::mouseMoveEvent(QMouseEvent* event)
{
    if (!m_pressedAt || (event->pos() - *m_pressedAt).manhattanLength() < QApplication::startDragDistance())
        return;
    m_pressedAt.reset();
    if (!m_look.isMovable)
        return;
    auto* drag = new QDrag(window());
    drag->setMimeData(packItems(m_model.items(), m_modelState.generation()));
    drag->setPixmap(grab({0, 0, std::min(widthInBar(false).least, width()),
                          (m_isCompact ? m_content : m_title)->geometry().bottom() + 2}));
    drag->setHotSpot({-14, -14});
    drag->exec(Qt::CopyAction);
}

void Lane::mouseReleaseEvent(QMouseEvent* /*event*/)
{
    if (std::exchange(m_pressedAt, std::nullopt))
        toggleList();
}

void Lane::keyPressEvent(QKeyEvent* event)
{
    if (event->key() == Qt::Key_Space || event->key() == Qt::Key_Return || event->key() == Qt::Key_Down)
        toggleList();
    else
        QWidget::keyPressEvent(event);
}

void Lane::changeEvent(QEvent* event)
{
    if (event->type() == QEvent::PaletteChange && m_look.color.isValid())
        m_look.color = look().color;
}

void Lane::resizeEvent(QResizeEvent* /*event*/)
{
    arrange();
}

void Lane::paintEvent(QPaintEvent* /*event*/)
{
    const QColor base = palette().color(QPalette::Base);
    const QColor color = m_look.color.isValid() ? m_look.color : mutedText(palette());
    QPainterPath card;
    card.addRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5);

    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.fillPath(card, tinted(base, color, m_hovered ? 0.32 : isEmpty() ? 0.04 : 0.12));
    painter.strokePath(card,
                       QPen(hasFocus() ? palette().color(QPalette::Link) : tinted(base, color, m_hovered ? 1 : 0.7),
                            m_hovered || hasFocus() ? 2 : 1, isEmpty() && !m_hovered ? Qt::DashLine : Qt::SolidLine));
    painter.setClipPath(card);
    if (!isEmpty() && m_look.share) // a gauge of the lane's share
        painter.fillRect(QRectF(0, height() - 3, std::max(width() * *m_look.share, 5.0), 3), color);
}

} // namespace halfwise
