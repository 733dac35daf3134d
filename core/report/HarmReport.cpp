#include "core/report/HarmReport.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {

HALFWISE_JSON(ChannelPeaks::Outlier, ("channel", channel), ("ratio", ratio))
HALFWISE_JSON(ChannelPeaks, ("median", median), ("largest", largest), ("outlier_count", outlierCount),
              ("outliers", outliers), ("bins", bins, OmittedIfEmpty))
HALFWISE_JSON(RoundingShares, ("error", error), ("clipped", clipped), ("flushed", flushed))
HALFWISE_JSON(FormatEffect, ("bytes", bytes), ("harm", harm), ("weights", weights), ("inputs", inputs))
HALFWISE_JSON(LayerHarm, ("path", path), ("shape", shape), ("dtype", dtype), ("bytes", bytes),
              ("weight_channels", weightPeaks), ("input_channels", inputPeaks), ("formats", effects))
HALFWISE_JSON(HarmOptions, (kInline, settings), ("formats", formats))
HALFWISE_JSON(HarmReport, ("device", device), ("harm_is_kl", isDivergence), ("formats", formats), ("samples", samples),
              ("notes", notes), ("layers", layers))

ChannelPeaks ChannelPeaks::of(std::vector<float> peaks)
{
    ChannelPeaks result;
    std::ranges::replace_if(
        peaks, [](float peak) { return std::isnan(peak); }, HUGE_VALF);
    result.bins.resize(std::min(peaks.size(), kMostBins));
    for (std::size_t channel = 0; channel < peaks.size(); ++channel) {
        double& bin = result.bins[channel * result.bins.size() / peaks.size()];
        bin = std::max<double>(bin, peaks[channel]);
        result.largest = std::max(result.largest, bin);
    }
    // After a ReLU, many channels may never leave zero.
    std::vector<float> used = peaks;
    if (std::erase(used, 0.F); used.empty())
        return result;
    const auto middle = used.begin() + std::ssize(used) / 2;
    std::ranges::nth_element(used, middle);
    result.median = *middle;
    for (std::size_t channel = 0; channel < peaks.size(); ++channel) {
        if (const double ratio = peaks[channel] / result.median; ratio >= kOutlierRatio)
            result.outliers.push_back({channel, ratio});
    }
    std::ranges::stable_sort(result.outliers, std::greater(), &Outlier::ratio);
    result.outlierCount = result.outliers.size();
    result.outliers.resize(std::min(result.outlierCount, kMostOutliers));
    return result;
}

FormatEffect HarmReport::totalOf(std::size_t format) const
{
    FormatEffect total;
    for (const LayerHarm& layer : layers) {
        const FormatEffect effect = layer.effects.at(format).value_or(FormatEffect{layer.bytes});
        total.bytes += effect.bytes;
        total.harm += effect.harm;
    }
    return total;
}

} // namespace halfwise
