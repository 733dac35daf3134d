#include "app/gui/widgets/plots/HeatMap.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"
#include "core/report/Heat.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// QCustomPlot's own colour map skips columns when there are more than pixels, and the one that matters may be among
/// them.
class HeatCells : public QCPAbstractItem
{
public:
    HeatCells(QCustomPlot* plot, const ModulePlot::Marks& marks)
        : QCPAbstractItem(plot),
          m_exponents(std::ilogb(plot->yAxis->range().lower), std::ilogb(plot->yAxis->range().upper))
    {
        for (const ModuleSummary& mark : marks) // a repaint may come after the marks have gone
            m_modules.push_back({.values = mark.values, .exponents = mark.exponents});
        for (const ModuleReport& module : m_modules)
            m_columns.push_back(&module);
        for (std::size_t shade = 0; shade < m_shades.size(); ++shade)
            m_shades.at(shade) = heatColor(static_cast<double>(shade) / (m_shades.size() - 1)).rgb();
    }

    double selectTest(const QPointF& /*place*/, bool /*onlySelectable*/, QVariant* /*details*/) const override
    {
        return -1;
    }

protected:
    void draw(QCPPainter* painter) override
    {
        const QCPAxis& across = *parentPlot()->xAxis;
        const QCPAxis& up = *parentPlot()->yAxis;
        const int first = std::max(qRound(across.range().lower), 0);
        const int count = std::min(qRound(across.range().upper) + 1, static_cast<int>(m_columns.size())) - first;
        const int width = std::min(count, clipRect().width());
        if (width <= 0)
            return;
        QImage image(width, m_exponents.second - m_exponents.first, QImage::Format_ARGB32_Premultiplied);
        for (int x = 0; x < width; ++x) {
            const auto startOf = [&](int place) { return m_columns.begin() + first + qint64{place} * count / width; };
            int y = image.height();
            for (const double heat : heatOf({startOf(x), startOf(x + 1)}, m_exponents))
                image.setPixel(x, --y,
                               heat > 0 ? m_shades.at(static_cast<std::size_t>(heat * (m_shades.size() - 1))) : 0);
        }
        painter->setAntialiasing(false);
        painter->drawImage(
            QRectF(
                QPointF(across.coordToPixel(first - 0.5), up.coordToPixel(std::ldexp(1, m_exponents.second))),
                QPointF(across.coordToPixel(first + count - 0.5), up.coordToPixel(std::ldexp(1, m_exponents.first)))),
            painter->modes().testFlag(QCPPainter::pmVectorized) // a reader of PDF would blur few pixels
                ? image.scaled(width * std::max(2000 / width, 1), image.height() * 12)
                : image);
    }

private:
    std::vector<ModuleReport> m_modules;
    std::vector<const ModuleReport*> m_columns;
    std::pair<int, int> m_exponents;
    std::array<QRgb, 64> m_shades{};
};

} // namespace

HeatMap::HeatMap(const ModelState& modelState, const RunState& run, Selection& selection, QWidget* parent)
    : RangePlot(modelState, run, selection, tr("Magnitudes along depth"), parent)
{
    setToolTip(
        tr("A column for each module or block, shaded by the share of its values at each power of two. The background "
           "is red "
           "where its dtype overflows, pale violet where it is subnormal, and darker where it flushes to zero."));
    addLayer("cells", layer("grid"), limBelow);
    yAxis->grid()->setVisible(false);
}

void HeatMap::plotValues()
{
    (new HeatCells(this, marks()))->setLayer("cells");
    for (const auto& [name, heat] : {std::pair{tr("few"), 0.3}, {tr("most"), 0.97}})
        addMarks(name, {QCPScatterStyle::ssSquare, heatColor(heat), heatColor(heat), 9})->addToLegend();
}

std::vector<std::string> HeatMap::describeHeight(const ModuleSummary& mark, double value) const
{
    const int exponent = std::ilogb(value);
    const std::uint64_t count = mark.exponents.at(exponent);
    return {fmt::format(
        "From {} to {}: {}, {}", formatNumber(std::ldexp(1, exponent)), formatNumber(std::ldexp(2, exponent)),
        formatCount(count, "value", "values"),
        formatPercent(static_cast<double>(count) / static_cast<double>(std::max<std::uint64_t>(mark.values, 1))))};
}

} // namespace halfwise
