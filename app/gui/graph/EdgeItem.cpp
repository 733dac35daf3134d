#include "app/gui/graph/EdgeItem.h"

#include "app/gui/graph/LevelLoader.h"
#include "app/gui/widgets/Style.h"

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
    setZValue(m_edge.isOnPath ? 1 : 0);
}

QRectF EdgeItem::boundingRect() const
{
    return (m_curve.controlPointRect() | m_arrow.boundingRect())
        .adjusted(-kEdgeGlowWidth, -kEdgeGlowWidth, kEdgeGlowWidth, kEdgeGlowWidth);
}

QPainterPath EdgeItem::shape() const
{
    return QPainterPathStroker(QPen(Qt::black, kEdgeGlowWidth)).createStroke(m_curve);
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
}

} // namespace halfwise
