#pragma once

#include "app/gui/state/PlanState.h"
#include "app/gui/state/SearchState.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// Plots error against size, with a point for each plan that the search has tried.
class TradeOffPlot : public Plot
{
public:
    explicit TradeOffPlot(const ModelState& modelState, const PlanState& plan, const SearchState& search,
                          QWidget* parent = nullptr);

    Sheet sheet() const override;
    /// Returns the pixel position at which the search's candidate plan with this index is plotted.
    QPoint placeOf(std::size_t candidate) const;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    QCPRange wholeRange() const override { return m_sizes; }
    std::optional<int> pointAt(const QPoint& position) const override;
    void step(int direction) override;
    void fitRanges(const SearchReport& report);
    void plotGoal(const SearchGoal& goal);

    const SearchState& m_search;
    /// The plotted (size, error) of each plan tried. An error of zero lies at the bottom, an infinite one at the top.
    std::vector<QPointF> m_points;
    QCPRange m_sizes{0, 1};
};

} // namespace halfwise
