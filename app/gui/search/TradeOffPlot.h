#pragma once

#include "app/gui/search/TradeOff.h"
#include "app/gui/state/SearchState.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/plots/Plot.h"

namespace halfwise {

/// Plots error, KL or a metric against size, with a point for each plan that the search has tried and a curve through
/// those that it has estimated.
class TradeOffPlot : public Plot
{
public:
    explicit TradeOffPlot(const ModelState& modelState, const PlanState& plan, const SearchState& search,
                          QWidget* parent = nullptr);

    Sheet sheet() const override;
    /// Returns the pixel position at which the one of `SearchState::candidates` with this index is plotted.
    QPoint placeOf(std::size_t candidate) const;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    QCPRange wholeRange() const override { return m_sizes; }
    std::optional<int> pointAt(const QPoint& position) const override;
    void step(int direction) override;
    void fitRanges(const SearchGoal& goal, const TradeOff& tradeOff);
    void plotTried(const SearchReport& report, const TradeOff& tradeOff);
    void plotFrontier(const SearchReport& report);
    /// Writes a name beside a point, unless it would cover one of those `named` so far.
    void namePoint(const QString& name, QPointF point, std::vector<QPointF>& named);
    void plotGoal(const SearchGoal& goal);

    const SearchState& m_search;
    /// The plotted (size, error) of each candidate that has one, by its index. An error of zero lies at the bottom, an
    /// infinite one at the top.
    std::map<std::size_t, QPointF> m_points;
    QCPRange m_sizes{0, 1};
};

} // namespace halfwise
