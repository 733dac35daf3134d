#include "app/gui/graph/GraphCanvas.h"

#include <QScrollBar>
#include <QWheelEvent>

#include <cmath>

namespace halfwise {

GraphCanvas::GraphCanvas(QWidget* parent) : QGraphicsView(parent)
{
    setScene(new QGraphicsScene(this));
    setRenderHint(QPainter::Antialiasing);
    setTransformationAnchor(NoAnchor);
    setAcceptDrops(false);
    viewport()->setAcceptDrops(false);
    for (const QScrollBar* bar : {horizontalScrollBar(), verticalScrollBar()})
        connect(bar, &QScrollBar::actionTriggered, this, [this] { m_focus.reset(); });
}

/// A small level is enlarged a little, and more so on a large screen.
double GraphCanvas::largestZoomToFit() const
{
    return std::clamp(maximumViewportSize().width() / 800.0, 1.0, 1.7);
}

double GraphCanvas::fittingZoom() const
{
    const QSizeF room = maximumViewportSize() - QSize(4, 4);

    return std::min({room.width() / sceneRect().width(), room.height() / sceneRect().height(), largestZoomToFit()});
}

void GraphCanvas::fit()
{
    m_focus.reset();
    if (!sceneRect().isEmpty())
        setTransform(QTransform::fromScale(fittingZoom(), fittingZoom()));
}

void GraphCanvas::frame(const QRectF& focus)
{
    m_focus = focus;
    reframe();
    centerOn(std::min(focus.center().x(), focus.left() + viewport()->width() / zoom() / 2), focus.center().y());
}

void GraphCanvas::reframe()
{
    if (!m_focus || sceneRect().isEmpty())
        return;
    const double factor = fittingZoom() >= kLeastFramingZoom
                              ? fittingZoom()
                              : std::clamp(viewport()->width() / m_focus->width(), kLeastFramingZoom,
                                           std::max(1.0, largestZoomToFit() * 0.8));
    setTransform(QTransform::fromScale(factor, factor));
}

void GraphCanvas::zoomAt(QPoint anchor, double factor)
{
    constexpr double kMostZoom = 4;
    const QPointF place = mapToScene(anchor);
    const double wanted = std::clamp(zoom() * factor, std::min({fittingZoom(), zoom(), 0.5}), kMostZoom);
    setTransform(QTransform::fromScale(wanted, wanted));
    scrollBy(mapFromScene(place) - anchor);
}

void GraphCanvas::scrollBy(QPoint distance)
{
    m_focus.reset();
    horizontalScrollBar()->setValue(horizontalScrollBar()->value() + distance.x());
    verticalScrollBar()->setValue(verticalScrollBar()->value() + distance.y());
}

void GraphCanvas::wheelEvent(QWheelEvent* event)
{
    constexpr double kZoomPerNotch = 1.15;
    const QPoint turn = event->angleDelta();
    if (event->modifiers().testFlag(Qt::ShiftModifier) || std::abs(turn.x()) > std::abs(turn.y()))
        scrollBy({-turn.x() - turn.y(), 0});
    else
        zoomAt(event->position().toPoint(),
               std::pow(kZoomPerNotch, turn.y() / double{QWheelEvent::DefaultDeltasPerStep}));
}

void GraphCanvas::resizeEvent(QResizeEvent* event)
{
    QGraphicsView::resizeEvent(event);
    if (m_focus)
        frame(*m_focus);
}

void GraphCanvas::mousePressEvent(QMouseEvent* event)
{
    if (event->button() == Qt::RightButton)
        return;
    m_grip = event->pos();
    viewport()->setCursor(Qt::ClosedHandCursor);
}

void GraphCanvas::mouseMoveEvent(QMouseEvent* event)
{
    if (m_grip && *m_grip != event->pos())
        scrollBy(*std::exchange(m_grip, event->pos()) - event->pos());
}

void GraphCanvas::mouseReleaseEvent(QMouseEvent* /*event*/)
{
    m_grip.reset();
    viewport()->unsetCursor();
}

} // namespace halfwise
