#pragma once

#include "app/gui/state/ModelState.h"
#include "core/base/Sheet.h"

#include <qcustomplot.h>

namespace halfwise {

/// The base of all plots, with a title, a legend and the palette's colours. The wheel zooms, a drag pans, and a double
/// click fills the window. A hidden plot puts off rebuilding until it shows.
class Plot : public QCustomPlot
{
    Q_OBJECT

public:
    Plot(const ModelState& modelState, const QString& title, QWidget* parent = nullptr);

    /// Makes the plots zoom and pan together.
    static void link(const std::vector<Plot*>& plots);
    void setTitle(const QString& title) { m_title->setText(title); }
    /// Returns the plotted numbers as a table, for a CSV file.
    virtual Sheet sheet() const = 0;
    /// Calls `draw` while the plot has all its axis labels, even those that a neighbouring plot usually shows for it.
    /// `draw` receives a size that leaves room for the whole legend.
    void drawWithAllLabels(const std::function<void(QSize)>& draw);
    /// Returns a picture of the plot with all its labels, at twice the screen's resolution.
    QPixmap picture();

signals:
    void pointClicked(int point);
    void saveWanted();

protected:
    /// Adds the plottables and items, sets the vertical range, and returns the number of points along the x axis.
    virtual int addContent() = 0;
    virtual std::vector<std::string> describe(int point) const = 0;
    void rebuild();

    /// True if the plot's contents are up to date. A hidden plot puts off rebuilding them until it shows.
    bool isCurrent() const { return m_isCurrent; }
    /// True while the plot fills the window or is saved, so that no neighbour shows its labels or its legend for it.
    bool showsAllLabels() const { return m_showsAllLabels; }
    /// True if further points continue the earlier ones, so that a zoom stays when they come.
    virtual bool growsAtEnd() const { return false; }
    /// Responds to the Left key (`direction` is -1) or the Right key (1). By default, pans the plot that way.
    virtual void step(int direction);

    /// Breaks the legend into two lines where it has too little room beside the title.
    void updateLayout() override;
    bool event(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

    QPoint hoveredAt() const { return m_hoveredAt; }
    /// Returns where the mouse was pressed, unless a key has been pressed since.
    QPoint clickedAt() const { return m_pressedAt; }
    /// Returns the index of the point at a position in the widget, if there is one.
    virtual std::optional<int> pointAt(const QPoint& position) const;
    /// Returns the horizontal range that shows all points. By default, the points stand one unit apart.
    virtual QCPRange wholeRange() const { return {-0.5, std::max(m_pointCount, 1) - 0.5}; }
    QCPGraph* addMarks(const QString& name, const QCPScatterStyle& style);
    QCPItemText* addLabel(const QString& text, const QColor& color, Qt::Alignment alignment);
    /// Puts a label some pixels away from a point in the plot's coordinates.
    void placeLabel(QCPItemText& label, QPointF point, QPointF offset);
    /// Shows a text in the middle of a plot that has nothing to draw.
    void explainEmptiness(const QString& text);
    /// Makes the vertical axis logarithmic. With `inPercent`, its labels show relative errors as percentages.
    void useLogScale(bool inPercent = false);

private:
    void setShowsAllLabels(bool showsAll);
    bool isZoomed() const;
    void showEverything();
    void applyPalette();
    void buildMenu();
    void placeButtons();

    QCPTextElement* m_title;
    QToolButton* m_menu = new QToolButton(this);
    QToolButton* m_unzoom = new QToolButton(this);
    std::vector<Plot*> m_linked;
    bool m_isCurrent = false;
    bool m_showsAllLabels = false;
    bool m_hasTemporaryLabels = false; ///< True while the plot shows labels that it otherwise leaves out.
    int m_pointCount = 0;
    QPoint m_pressedAt;
    QPoint m_hoveredAt;
};

} // namespace halfwise
