#include "app/gui/graph/EdgeItem.h"

#include "app/gui/graph/LevelLoader.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QPainter>

namespace halfwise {
namespace {

constexpr double kEdgeGlowWidth = 9;

} // namespace

EdgeItem::EdgeItem(const DrawnLevel& level, std::size_t index, const GraphLook& look)
    : m_level(level), m_edge(level.diagram.edges[index]), m_look(look)
{
    QList<QPointF> points;
    for (const DiagramPoint& point : level.layout.curves[index])
        points += {point.x, point.y};
    if (points.last().x() == level.layout.boxes[m_edge.to].left) {
        const QPointF tip = points.last() - QPointF(level.captions[m_edge.to].castIn ? 6 : 1, 0);
        const double length = m_edge.isOnPath ? 10 : 7;
        m_arrow = QPolygonF({{0, 0}, {-length, -length / 2}, {-length, length / 2}}).translated(tip);
        // The curve ends level, at the back of its arrow.
        QPointF& control = points[points.size() - 2];
        points.last() = tip - QPointF(length - 1, 0);
        control = {std::min(control.x(), points.last().x() - length), tip.y()};
    }
    m_curve.moveTo(points[0]);
    for (qsizetype first = 1; first + 2 < points.size(); first += 3)
        m_curve.cubicTo(points[first], points[first + 1], points[first + 2]);
    if (const auto label = level.layout.labels.find(index); label != level.layout.labels.end())
        m_label = {label->second.left, label->second.top, label->second.width, label->second.height};
    setZValue((m_edge.isOnPath ? 1 : 0) + (m_label.isNull() ? 0 : 0.5)); // no plain edge strikes a label through
}

QRectF EdgeItem::boundingRect() const
{
    return (m_curve.controlPointRect() | m_arrow.boundingRect() | m_label)
        .adjusted(-kEdgeGlowWidth, -kEdgeGlowWidth, kEdgeGlowWidth, kEdgeGlowWidth);
}

QPainterPath EdgeItem::shape() const
{
    QPainterPath outline = QPainterPathStroker(QPen(Qt::black, kEdgeGlowWidth)).createStroke(m_curve);
    outline.addRect(m_label);
    return outline;
}

void EdgeItem::paint(QPainter* painter, const QStyleOptionGraphicsItem* /*option*/, QWidget* /*widget*/)
{
    const QColor base = m_look.palette.color(QPalette::Base);
    const bool isFloating = m_level.flow->isFloating(m_edge.slot);
    const QColor color = m_edge.isOnPath ? m_look.pathColor(*m_level.marks, m_edge.slot)
                                         : tinted(base, m_look.palette.color(QPalette::Text), isFloating ? 0.5 : 0.3);
    if (m_edge.isOnPath)
        painter->strokePath(m_curve, QPen(tinted(base, color, 0.3), kEdgeGlowWidth, Qt::SolidLine, Qt::FlatCap));
    painter->strokePath(m_curve, QPen(color, m_edge.isOnPath ? 3 : 1.3, Qt::SolidLine, Qt::FlatCap));
    painter->setPen(Qt::NoPen);
    painter->setBrush(color);
    painter->drawPolygon(m_arrow);
    if (!m_label.isNull() && GraphLook::isLegibleIn(*painter))
        paintHeadroom(*painter);
}

void EdgeItem::paintHeadroom(QPainter& painter) const
{
    const double headroom = m_edge.figures.headroom.value();
    const QString text = qt(headroomText(headroom));
    painter.setFont(m_look.fonts.detail);
    painter.setPen(m_look.headroomColor(headroom));
    QColor backdrop = m_look.palette.color(QPalette::Base);
    backdrop.setAlphaF(0.9F);
    painter.fillRect(painter.boundingRect(m_label, Qt::AlignCenter, text) & m_label, backdrop);
    painter.drawText(m_label, Qt::AlignCenter | Qt::TextDontClip, text);
}

} // namespace halfwise
