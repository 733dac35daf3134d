#pragma once

#include "app/gui/graph/NodeCaption.h"
#include "core/diagram/Dot.h"

#include <QFontMetricsF>
#include <QGraphicsItem>
#include <QPalette>

namespace halfwise {

/// The fonts of a graph's nodes, which follow that of the window.
struct NodeFonts {
    explicit NodeFonts(const QFont& base);

    QFont title;
    QFont detail;
};

/// How all items of one graph are drawn.
struct GraphLook {
    NodeFonts fonts;
    QPalette palette;
    bool isStale = false;

    /// Returns a colour for something that the run measured, which fades while the run is stale.
    QColor fadedIfStale(QColor color) const;
    QColor pathColor(const RunMarks& marks, std::size_t slot) const;
    QColor headroomColor(double headroom) const;
    /// True unless the painter is zoomed out too far for text.
    static bool isLegibleIn(const QPainter& painter);
};

/// Draws one node of the graph, with the casts at its sides.
class NodeItem : public QGraphicsItem
{
public:
    /// All that the item is given must outlive it.
    NodeItem(const DiagramNode& node, const NodeCaption& caption, const DiagramBox& box, const GraphLook& look);

    static QSizeF sizeFor(const DiagramNode& node, const NodeCaption& caption, const NodeFonts& fonts);

    const DiagramNode& node() const { return m_node; }
    /// Returns the node's place in the scene, without the marks around it.
    const QRectF& box() const { return m_box; }

    QRectF boundingRect() const override;
    QPainterPath shape() const override;
    void paint(QPainter* painter, const QStyleOptionGraphicsItem* option, QWidget* widget) override;

private:
    void paintFrame(QPainter& painter) const;
    void paintLines(QPainter& painter) const;
    void paintCast(QPainter& painter, DType dtype, bool isOnEntry) const;

    const DiagramNode& m_node;
    const NodeCaption& m_caption;
    const GraphLook& m_look;
    QRectF m_box;
};

} // namespace halfwise
