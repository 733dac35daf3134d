#include "app/gui/graph/NodeItem.h"

#include "app/gui/widgets/FigureMarks.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/findings/Verdict.h"

#include <QPainter>
#include <QStyleOptionGraphicsItem>

#include <span>

namespace halfwise {
namespace {

constexpr double kNodePadding = 6;
constexpr double kShareBarHeight = 9;
constexpr double kFoldOffset = 3;

/// One line of a node's text.
struct NodeLine {
    enum class Role { Title, Plain, Muted, Share, ShareBar, Cause };

    Role role;
    QString text;
    QString aside;                  ///< Stands at the right, in a muted colour unless it is a Headroom.
    std::optional<double> headroom; ///< The Headroom that `aside` gives, if it gives one.

    const QFont& fontIn(const NodeFonts& fonts) const { return role == Role::Title ? fonts.title : fonts.detail; }
    double heightIn(const NodeFonts& fonts) const
    {
        return role == Role::ShareBar ? kShareBarHeight : QFontMetricsF(fontIn(fonts)).height() + 1;
    }
};

std::vector<NodeLine> linesOf(const DiagramNode& node, const NodeCaption& caption)
{
    using enum NodeLine::Role;

    std::vector<NodeLine> lines{{node.kind == DiagramNode::Kind::Module ? Title : Plain, caption.title}};
    if (!caption.subtitle.isEmpty())
        lines.push_back({Muted, caption.subtitle});
    // The edge that leaves a single operation has its figure already.
    const bool isSingleOperation = node.kind == DiagramNode::Kind::Operations && node.steps.size() == 1;
    if (const std::optional<double> headroom = node.figures.headroom;
        headroom && (!isSingleOperation || headroom == 0)) {
        lines.back().aside = qt(headroomText(*headroom));
        lines.back().headroom = headroom;
    }
    if (!caption.precisionText.isEmpty())
        lines.push_back({Plain, caption.precisionText, caption.size});
    if (!caption.shares.empty())
        lines.push_back({ShareBar});
    constexpr std::size_t kMostShares = 4;
    for (const auto& [name, bytes] : std::span(caption.shares).first(std::min(caption.shares.size(), kMostShares))) {
        if (bytes > 0)
            lines.push_back({Share, qt(name), qt(formatBytes(bytes))});
    }
    if (caption.ownDType)
        lines.push_back({Muted, QObject::tr("itself in %1").arg(qt(dtypeName(*caption.ownDType)))});
    if (node.holdsCause)
        lines.push_back({Cause, QObject::tr("▲ first cause")});
    if (!caption.causePlace.isEmpty())
        lines.push_back({Cause, QObject::tr("in %1").arg(caption.causePlace)});
    return lines;
}

} // namespace

NodeFonts::NodeFonts(const QFont& base) : title(base), detail(base)
{
    title.setBold(true);
    detail.setPointSizeF(QFontInfo(base).pointSizeF() * 0.92);
    for (QFont* font : {&title, &detail}) // hinted text would not keep its width at every zoom
        font->setHintingPreference(QFont::PreferVerticalHinting);
}

QColor GraphLook::fadedIfStale(QColor color) const
{
    return isStale ? tinted(palette.color(QPalette::Base), color, 0.35) : color;
}

QColor GraphLook::pathColor(const RunMarks& marks, std::size_t slot) const
{
    return fadedIfStale(marks.path() == RunMarks::Path::Overflows ? severityColor(Severity::Error)
                                                                  : laneColor(marks.ofValue(slot).dtype));
}

QColor GraphLook::headroomColor(double headroom) const
{
    return fadedIfStale(headroomTextColor(headroom, palette).value_or(palette.color(QPalette::Text)));
}

bool GraphLook::isLegibleIn(const QPainter& painter)
{
    constexpr double kLeastLegibleZoom = 0.25;
    return QStyleOptionGraphicsItem::levelOfDetailFromTransform(painter.worldTransform()) >= kLeastLegibleZoom;
}

NodeItem::NodeItem(const DiagramNode& node, const NodeCaption& caption, const DiagramBox& box, const GraphLook& look)
    : m_node(node), m_caption(caption), m_look(look), m_box(box.left, box.top, box.width, box.height)
{
    setFlag(ItemIsSelectable, !node.modules.empty());
    setZValue(2);
}

QSizeF NodeItem::sizeFor(const DiagramNode& node, const NodeCaption& caption, const NodeFonts& fonts)
{
    const double letter = QFontMetricsF(fonts.detail).horizontalAdvance('0');
    QSizeF size;
    size.setHeight(0);
    for (const NodeLine& line : linesOf(node, caption)) {
        const QFontMetricsF metrics(line.fontIn(fonts));
        double width = metrics.horizontalAdvance(line.text) + (line.role == NodeLine::Role::Share ? 1.5 * letter : 0);
        const double aside =
            line.aside.isEmpty() ? 0 : letter + QFontMetricsF(fonts.detail).horizontalAdvance(line.aside);
        const int mostLetters = line.role == NodeLine::Role::Muted           ? 19
                                : node.kind == DiagramNode::Kind::Operations ? 16
                                                                             : 28;
        size = {std::max(size.width(), std::min(width, mostLetters * letter) + aside),
                size.height() + line.heightIn(fonts)};
    }
    return {std::ceil(size.width()) + 2 * kNodePadding + 5, std::ceil(size.height()) + 2 * kNodePadding - 2};
}

QRectF NodeItem::boundingRect() const
{
    return m_box.adjusted(-kColumnGap, -kRowGap, kColumnGap, kRowGap);
}

QPainterPath NodeItem::shape() const
{
    QPainterPath outline;
    outline.addRect(m_box);
    return outline;
}

void NodeItem::paint(QPainter* painter, const QStyleOptionGraphicsItem* /*option*/, QWidget* /*widget*/)
{
    paintFrame(*painter);
    if (!GraphLook::isLegibleIn(*painter))
        return;
    paintLines(*painter);
    if (m_caption.castIn)
        paintCast(*painter, *m_caption.castIn, true);
    if (m_caption.castOut)
        paintCast(*painter, *m_caption.castOut, false);
}

void NodeItem::paintFrame(QPainter& painter) const
{
    const QColor base = m_look.palette.color(QPalette::Base);
    const bool isModule = m_node.kind == DiagramNode::Kind::Module;
    const double radius = isModule ? 5 : std::min(m_box.height() / 2, 14.0);
    const QRectF extent = m_node.isFold() ? m_box.adjusted(0, 0, 2 * kFoldOffset, 2 * kFoldOffset) : m_box;
    const auto surround = [&](double gap, const QPen& pen, const QBrush& brush) {
        painter.setPen(pen);
        painter.setBrush(brush);
        painter.drawRoundedRect(extent.adjusted(-gap, -gap, gap, gap), radius + gap, radius + gap);
    };
    const QColor alarm = m_look.fadedIfStale(severityColor(Severity::Error));
    if (m_node.carriesOverflow || m_node.holdsCause)
        surround(4, Qt::NoPen, tinted(base, alarm, 0.3));
    if (isSelected())
        surround(4, QPen(m_look.palette.color(QPalette::Text), 2), Qt::NoBrush);

    const QColor color = m_node.modules.empty() ? mutedText(m_look.palette) : colorNamed(m_caption.precision);
    painter.setPen(m_node.modules.empty() ? QPen(Qt::NoPen) : QPen(color, 1.2));
    painter.setBrush(tinted(base, color, isModule ? 0.2 : m_node.modules.empty() ? 0.16 : 0.05));
    for (int card = m_node.isFold() ? 2 : 0; card > 0; --card)
        painter.drawRoundedRect(m_box.translated(card * kFoldOffset, card * kFoldOffset), radius, radius);
    if (m_node.holdsCause)
        painter.setPen(QPen(alarm, 2));
    painter.drawRoundedRect(m_box, radius, radius);
}

void NodeItem::paintLines(QPainter& painter) const
{
    using enum NodeLine::Role;
    const QColor text = m_look.palette.color(QPalette::Text);
    const QColor muted = tinted(mutedText(m_look.palette), text, 0.3);
    const Qt::Alignment alignment = m_node.kind == DiagramNode::Kind::Module ? Qt::AlignLeft : Qt::AlignHCenter;
    QRectF row(m_box.left() + kNodePadding + 2, m_box.top() + kNodePadding - 1, m_box.width() - 2 * kNodePadding - 4,
               0);
    for (const NodeLine& line : linesOf(m_node, m_caption)) {
        row = {row.left(), row.bottom(), row.width(), line.heightIn(m_look.fonts)};
        if (line.role == ShareBar) {
            paintShares(painter, row.adjusted(0, 2, 0, -2), m_caption.shares);
            continue;
        }
        const QFontMetricsF metrics(line.fontIn(m_look.fonts));
        painter.setFont(m_look.fonts.detail);
        painter.setPen(line.headroom ? m_look.headroomColor(*line.headroom) : muted);
        painter.drawText(row, Qt::AlignRight | Qt::AlignVCenter, line.aside);
        QRectF room = row.adjusted(0, 0, -QFontMetricsF(m_look.fonts.detail).horizontalAdvance(line.aside), 0);
        painter.setFont(line.fontIn(m_look.fonts));
        if (const double side = metrics.horizontalAdvance('0'); line.role == Share) {
            painter.fillRect(QRectF(room.left(), room.center().y() - side / 2, side, side),
                             colorNamed(line.text.toStdString()));
            room.setLeft(room.left() + 1.5 * side);
        }
        painter.setPen(line.role == Cause   ? m_look.fadedIfStale(severityColor(Severity::Error))
                       : line.role == Muted ? muted
                                            : text);
        painter.drawText(room,
                         static_cast<int>((line.aside.isEmpty() ? alignment : Qt::AlignLeft) | Qt::AlignVCenter) |
                             Qt::TextDontClip,
                         metrics.elidedText(line.text, Qt::ElideMiddle, room.width() + 1));
    }
}

void NodeItem::paintCast(QPainter& painter, DType dtype, bool isOnEntry) const
{
    constexpr double kReach = 6;
    const double right = m_box.right() + (m_node.isFold() ? 2 * kFoldOffset : 0);
    const QPointF middle(isOnEntry ? m_box.left() : right, m_box.center().y());
    painter.setPen(QPen(m_look.palette.color(QPalette::Base), 1.5));
    painter.setBrush(laneColor(dtype));
    painter.drawPolygon(QPolygonF({{-kReach, 0}, {0, -kReach - 1}, {kReach, 0}, {0, kReach + 1}}).translated(middle));

    QFont font = m_look.fonts.detail;
    font.setPointSizeF(font.pointSizeF() * 0.9);
    const QFontMetricsF metrics(font);
    const QString name = qt(dtypeName(dtype));
    // The name of a cast on entry stands a line lower, since the node before may have a cast of its own.
    const double baseline = middle.y() + 4 + metrics.ascent() * (isOnEntry ? 2 : 1);
    painter.setFont(font);
    painter.setPen(tinted(laneColor(dtype), m_look.palette.color(QPalette::Text), 0.3));
    painter.drawText(QPointF(isOnEntry ? middle.x() - 6 - metrics.horizontalAdvance(name) : middle.x() + 6, baseline),
                     name);
}

} // namespace halfwise
