#pragma once

#include "app/gui/Document.h"
#include "core/base/Sheet.h"

#include <qcustomplot.h>

namespace halfwise {

/// A plot of something in the document, with a title and a legend above it, in the palette's colours.
/// It zooms by wheel and pans by drag along its horizontal axis; a double click shows everything again.
/// While it is hidden it puts off its work.
class Plot : public QCustomPlot
{
    Q_OBJECT

public:
    Plot(Document& document, const QString& title, QWidget* parent = nullptr);

    /// They zoom and pan together.
    static void link(const std::vector<Plot*>& plots);
    void setTitle(const QString& title) { m_title->setText(title); }
    /// What it shows, as numbers.
    virtual Sheet sheet() const = 0;
    /// While `draw` makes a picture of it, it has the labels that its neighbours otherwise carry for it.
    /// The size leaves room for the whole legend.
    void drawAlone(const std::function<void(QSize)>& draw);
    /// Drawn alone, with two pixels for each.
    QPixmap picture();

signals:
    void pointClicked(int point);
    void saveWanted();

protected:
    /// Adds the plottables and items, sets the vertical range, and returns the number of points along the other axis.
    virtual int addContent() = 0;
    virtual std::vector<std::string> describe(int point) const = 0;
    void rebuild();

    /// Whether what it holds is that of the document.
    bool isCurrent() const { return m_isCurrent; }
    bool isAlone() const { return m_isAlone; }
    /// For the left and right keys.
    virtual void step(int direction);

    bool event(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

    Document& document() const { return m_document; }
    QPoint hoveredAt() const { return m_hoveredAt; }
    /// The point under a position in the widget.
    virtual std::optional<int> pointAt(const QPoint& position) const;
    /// Of the horizontal axis, on which the points usually stand one apart.
    virtual QCPRange wholeRange() const { return {-0.5, std::max(m_pointCount, 1) - 0.5}; }
    QCPGraph* addMarks(const QString& name, const QCPScatterStyle& style);
    QCPItemText* addLabel(const QString& text, const QColor& color, Qt::Alignment alignment);
    /// Text in the middle, for a plot that has nothing to draw.
    void explainEmptiness(const QString& text);
    void useLogScale();

private:
    void showEverything();
    void applyPalette();
    void buildMenu();

    Document& m_document;
    QCPTextElement* m_title;
    QToolButton* m_menu = new QToolButton(this);
    std::vector<Plot*> m_linked;
    bool m_isCurrent = false;
    bool m_isAlone = false;
    int m_pointCount = 0;
    QPoint m_pressedAt;
    QPoint m_hoveredAt;
};

} // namespace halfwise
