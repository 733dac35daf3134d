#pragma once

#include "app/gui/graph/NodeItem.h"

namespace halfwise {

struct DrawnLevel;

/// Draws one edge of the graph with its Headroom. It is lit if it carries values that are too large.
class EdgeItem : public QGraphicsItem
{
public:
    /// The level and the look must outlive the item.
    EdgeItem(const DrawnLevel& level, std::size_t index, const GraphLook& look);

    const DiagramEdge& edge() const { return m_edge; }

    QRectF boundingRect() const override;
    QPainterPath shape() const override;
    void paint(QPainter* painter, const QStyleOptionGraphicsItem* option, QWidget* widget) override;

private:
    void paintHeadroom(QPainter& painter) const;

    const DrawnLevel& m_level;
    const DiagramEdge& m_edge;
    const GraphLook& m_look;
    QPainterPath m_curve;
    QPolygonF m_arrow; ///< Empty if the edge ends on the line of another.
    QRectF m_label;    ///< Null if the edge has no figure, or shares the label of another.
};

} // namespace halfwise
