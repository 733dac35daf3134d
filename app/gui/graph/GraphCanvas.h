#pragma once

#include <QGraphicsView>

namespace halfwise {

/// A view of its own scene that the wheel zooms and a drag of the background pans.
class GraphCanvas : public QGraphicsView
{
    Q_OBJECT

public:
    /// The least zoom that the view chooses by itself. Text is hard to read below it.
    static constexpr double kLeastFramingZoom = 0.8;

    explicit GraphCanvas(QWidget* parent = nullptr);

    double zoom() const { return transform().m11(); }
    /// Zooms about the middle of the view.
    void zoomBy(double factor) { zoomAt(viewport()->rect().center(), factor); }
    /// Shows the whole scene, however small that makes it.
    void fit();

protected:
    /// Shows the whole scene if its text stays legible, and otherwise `focus`, from its left end on. The view goes on
    /// doing so as its size changes, until the user zooms or pans.
    void frame(const QRectF& focus);
    /// Adapts the view to a changed scene, and leaves it scrolled as it is.
    void reframe();

    void wheelEvent(QWheelEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;

private:
    double largestZoomToFit() const;
    double fittingZoom() const;
    void zoomAt(QPoint anchor, double factor);
    void scrollBy(QPoint distance);

    std::optional<QRectF> m_focus; ///< Absent once the user has zoomed or panned.
    std::optional<QPoint> m_grip;  ///< The pointer's last place while it pans.
};

} // namespace halfwise
