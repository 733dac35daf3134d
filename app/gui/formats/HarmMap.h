#pragma once

#include "app/gui/state/HarmState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// A heat map of the estimated harm, with a column for each linear layer and a row for each format. It marks the
/// plan's choices, and shows and sets the selection.
class HarmMap : public Plot
{
    Q_OBJECT

public:
    HarmMap(const ModelState& modelState, const PlanState& plan, const HarmState& harms, Selection& selection);

    Sheet sheet() const override;
    /// Returns the pixel at the middle of a cell. Both arguments are places in the report.
    QPoint placeOf(std::size_t layer, std::size_t format) const;

signals:
    /// Emitted after a click on a cell has selected its layer.
    void formatClicked(halfwise::Precision format);
    void formatDoubleClicked();

protected:
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    /// Where layers share a pixel, returns the one that is harmed most.
    std::optional<int> pointAt(const QPoint& position) const override;
    void step(int direction) override;
    std::size_t formatAt(const QPoint& position) const;
    void addCells(const HarmReport& report);
    void frameSelection(const HarmReport& report);
    void nameRows(const HarmReport& report);
    void nameColumns();

    const HarmState& m_harms;
    Selection& m_selection;
};

} // namespace halfwise
