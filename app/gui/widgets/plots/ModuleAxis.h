#pragma once

#include "core/report/ModuleSummary.h"

#include <qcustomplot.h>

namespace halfwise {

/// The names beneath a plot along the model, in two rows. The first names each mark, and the second spans the marks of
/// each open module. As in a tree, a triangle shows what a click opens or closes.
class ModuleAxis : public QCPAbstractItem
{
public:
    /// What a click on a name does.
    struct Switch {
        std::size_t module;
        bool opens;
    };

    ModuleAxis(QCustomPlot& plot, const ModuleTree& tree, const std::vector<ModuleSummary>& marks);

    /// Returns the module to close so that a mark merges with its neighbours. It is the root for a mark at the top.
    static std::size_t enclosing(const ModuleTree& tree, const ModuleSummary& mark);

    int height() const;
    /// Returns the mark that a position in the first row belongs to.
    std::optional<int> markAt(const QPoint& position) const;
    std::optional<Switch> switchAt(const QPoint& position) const;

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
        std::optional<Switch> click;
    };

    int rowHeight() const;
    /// Returns the part in sight of the room beneath a name's marks.
    QRectF cellOf(const Name& name, int row) const;
    const Name* nameAt(const QPoint& position, int row) const;
    void drawMarks(QPainter& painter) const;
    void drawUpright(QPainter& painter, const QString& name, double x) const;
    /// Draws a name in the middle of a box, as a button if a click on it does something.
    void drawName(QPainter& painter, const Name& name, const QRectF& box) const;

    std::array<std::vector<Name>, 2> m_rows;
};

} // namespace halfwise
