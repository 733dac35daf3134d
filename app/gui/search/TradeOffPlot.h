#pragma once

#include "app/gui/plots/Plot.h"

namespace halfwise {

/// Error against size, with a point for each plan that the search has tried.
class TradeOffPlot : public Plot
{
public:
    explicit TradeOffPlot(Document& document, QWidget* parent = nullptr);

    Sheet sheet() const override;
    /// In the widget.
    QPoint placeOf(std::size_t candidate) const;

private:
    int addContent() override;
    std::vector<std::string> describe(int point) const override;
    QCPRange wholeRange() const override { return m_sizes; }
    std::optional<int> pointAt(const QPoint& position) const override;
    void step(int direction) override;
    void fitRanges(const SearchReport& report);
    void plotGoal(const SearchGoal& goal);

    std::vector<QPointF> m_points; ///< by candidate. An error of zero lies at the foot, and an infinite one at the top
    QCPRange m_sizes{0, 1};
};

} // namespace halfwise
