#pragma once

#include "core/report/ModuleSummary.h"

#include <qcustomplot.h>

namespace halfwise {

/// The names beneath a plot along the model. The first row names each mark, and the last spans the marks of each open
/// module. A name that is too long for its mark stands in a row between, with a line to the mark. As in a tree, a
/// triangle shows what a click opens or closes.
class ModuleAxis : public QCPAbstractItem
{
public:
    /// What a click on a name does.
    struct Toggle {
        std::size_t module;
        bool opens;
    };

    ModuleAxis(QCustomPlot& plot, const ModuleTree& tree, const std::vector<ModuleSummary>& marks);

    /// Returns the module to close so that a mark merges with its neighbours. It is the root for a mark at the top.
    static std::size_t enclosing(const ModuleTree& tree, const ModuleSummary& mark);

    /// Places the names for the present width and zoom of the plot, which may change the height.
    void arrange();
    int height() const;
    /// Returns the mark whose name or room is at a position.
    std::optional<int> markAt(const QPoint& position) const;
    std::optional<Toggle> toggleAt(const QPoint& position) const;

    double selectTest(const QPointF& /*place*/, bool /*onlySelectable*/, QVariant* /*details*/) const override
    {
        return -1;
    }

protected:
    void draw(QCPPainter* painter) override;

private:
    /// The name of the marks from `first` to `last`.
    struct Name {
        QString text;
        int first;
        int last;
        std::optional<Toggle> click;
    };

    /// The place of a mark's name along its row, in pixels.
    struct Label {
        std::size_t mark;
        double left;
        double width;
        bool isBlank = false; ///< True if the name stands among the long ones, and only its triangle is here.
    };

    int rowHeight() const;
    int rowOfSpans() const { return m_longLabels.empty() ? 1 : 2; }
    QRectF boxIn(int row, double left, double width) const;
    /// Returns the part in sight of the room beneath a name's marks.
    QRectF cellOf(const Name& name, int row) const;
    const Name* nameAt(const QPoint& position, const std::vector<Name>& names, int row) const;
    void arrangeLongLabels(const std::vector<std::size_t>& marks);
    /// Draws a name in the middle of a box, as a button if a click on it does something.
    void drawName(QPainter& painter, const Name& name, const QRectF& box) const;

    std::vector<Name> m_marks;
    std::vector<Name> m_spans;
    std::vector<Label> m_labels;
    std::vector<Label> m_longLabels;
};

} // namespace halfwise
