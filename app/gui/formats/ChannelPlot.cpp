#include "app/gui/formats/ChannelPlot.h"

#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {

ChannelPlot::ChannelPlot(const ModelState& modelState, const QString& subject)
    : Plot(modelState, tr("%1 peaks").arg(subject)), m_subject(subject)
{
    setToolTip(tr("The largest magnitude in each input channel. Values that share a scale with an outlier lose their "
                  "digits to it. An outlier is %1 times the median, which is dashed.")
                   .arg(ChannelPeaks::kOutlierRatio));
    setMinimumHeight(fontMetrics().height() * 4);
    axisRect()->setAutoMargins(QCP::msBottom | QCP::msLeft);
    axisRect()->setMinimumMargins({fontMetrics().horizontalAdvance("0.000") + 6, 0, 0, 4});
    xAxis->setTicks(false);
    useLogScale();
    yAxis->ticker()->setTickCount(3);
}

void ChannelPlot::display(std::optional<ChannelPeaks> peaks, std::size_t channels)
{
    m_peaks = std::move(peaks).value_or(ChannelPeaks());
    m_channels = channels;
    rebuild();
}

int ChannelPlot::addContent()
{
    setTitle(m_peaks.bins.empty() ? m_subject
             : m_peaks.outliers.empty()
                 ? tr("%1: no outliers").arg(m_subject)
                 : tr("%1: %2").arg(m_subject, qt(formatCount(m_peaks.outlierCount, "outlier", "outliers"))));
    if (m_peaks.bins.empty() || m_channels == 0) {
        explainEmptiness(m_channels > 0 ? tr("No sample called the layer.") : QString());
        return 0;
    }
    double most = 0;
    for (const double peak : m_peaks.bins)
        most = std::isfinite(peak) ? std::max(most, peak) : most;
    // The axis is logarithmic, since an outlier may be thousands of times the rest.
    const double bottom = (m_peaks.median > 0 ? m_peaks.median : 1) / 2;
    const double top = bottom * std::pow(std::max(most / bottom, 4.0), m_peaks.outliers.empty() ? 1.1 : 1.35);
    yAxis->setRange(bottom, top);
    const auto addBars = [this, bottom](const QColor& color) {
        auto* bars = new QCPBars(xAxis, yAxis);
        bars->setWidth(1);
        bars->setBaseValue(bottom);
        bars->setPen(color);
        bars->setBrush(color);
        bars->setAntialiased(false);
        return bars;
    };
    QCPBars* usual = addBars(histogramColor(palette()));
    QCPBars* outlying = addBars(severityColor(Severity::Warning));
    for (std::size_t bin = 0; bin < m_peaks.bins.size(); ++bin) {
        const double peak = m_peaks.bins[bin];
        const bool isOutlier = m_peaks.median > 0 && peak >= m_peaks.median * ChannelPeaks::kOutlierRatio;
        (isOutlier ? outlying : usual)->addData(static_cast<double>(bin), std::clamp(peak, bottom, top) - bottom);
    }
    auto* median = new QCPItemStraightLine(this);
    median->setPen(QPen(palette().color(QPalette::Text), 1, Qt::DashLine));
    median->setAntialiased(false);
    median->point1->setCoords(0, m_peaks.median);
    median->point2->setCoords(1, m_peaks.median);
    nameOutliers();
    return static_cast<int>(m_peaks.bins.size());
}

/// Names the worst outliers, apart from those whose label would cover that of a worse one.
void ChannelPlot::nameOutliers()
{
    const auto bins = static_cast<double>(m_peaks.bins.size());
    const QCPRange range = yAxis->range();
    std::vector<QRectF> taken; // in shares of the plot's width and height
    for (const ChannelPeaks::Outlier& outlier : m_peaks.outliers) {
        constexpr QSizeF kLabel(0.4, 0.26);
        const double height =
            std::min(std::log(outlier.ratio * m_peaks.median / range.lower) / std::log(range.upper / range.lower),
                     1 - kLabel.height());
        const QPointF tip(static_cast<double>(binOf(outlier.channel)),
                          range.lower * std::pow(range.upper / range.lower, height));
        const bool isLeft = tip.x() < bins * (1 - kLabel.width());
        const QRectF box(QPointF(tip.x() / bins - (isLeft ? 0 : kLabel.width()), height), kLabel);
        if (std::ranges::any_of(taken, [&](const QRectF& other) { return other.intersects(box); }))
            continue;
        taken.push_back(box);
        QCPItemText* label =
            addLabel(tr("#%1: %2×").arg(outlier.channel).arg(qt(formatNumber(outlier.ratio, 2))),
                     palette().color(QPalette::Text), (isLeft ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignBottom);
        QColor ground = palette().color(QPalette::Base);
        ground.setAlphaF(0.8F);
        label->setBrush(ground);
        label->setPadding({});
        label->position->setCoords(tip);
    }
}

std::vector<std::string> ChannelPlot::describe(int point) const
{
    const auto bin = static_cast<std::size_t>(point);
    const std::size_t first = firstIn(bin);
    const std::size_t last = firstIn(bin + 1) - 1;
    std::vector lines{first == last ? fmt::format("Channel {}", first) : fmt::format("Channels {} to {}", first, last),
                      fmt::format("Peak: {}, against a median of {}", formatNumber(m_peaks.bins.at(bin)),
                                  formatNumber(m_peaks.median))};
    for (const ChannelPeaks::Outlier& outlier : m_peaks.outliers) {
        if (binOf(outlier.channel) == bin)
            lines.push_back(
                fmt::format("Channel {} is {}× the median.", outlier.channel, formatNumber(outlier.ratio, 2)));
    }
    return lines;
}

Sheet ChannelPlot::sheet() const
{
    Sheet table{{{"first_channel", "peak"}}};
    for (std::size_t bin = 0; bin < m_peaks.bins.size(); ++bin)
        table.rows.push_back({std::uint64_t{firstIn(bin)}, std::optional(m_peaks.bins[bin])});
    return table;
}

} // namespace halfwise
