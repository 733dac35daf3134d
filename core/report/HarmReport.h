#pragma once

// What each low-bit format would do to each linear layer, and why.

#include "core/base/SampleChoice.h"
#include "core/report/options/RunOptions.h"

namespace halfwise {

/// The largest magnitude in each input channel of a layer: a column of its weight, or a feature of its input. Values
/// that share a scale with an outlier channel lose their digits to it.
struct ChannelPeaks {
    static constexpr std::size_t kMostBins = 192;
    static constexpr std::size_t kMostOutliers = 5;
    /// A channel is an outlier from this many times the median peak on.
    static constexpr double kOutlierRatio = 5;

    struct Outlier {
        std::size_t channel = 0;
        double ratio = 0; ///< The channel's peak over the median peak.
    };

    double median = 0;
    double largest = 0;
    std::size_t outlierCount = 0;
    std::vector<Outlier> outliers; ///< The worst of them, the worst first.
    std::vector<double> bins;      ///< The peaks of runs of neighbouring channels, in order, for a plot.

    static ChannelPeaks of(std::vector<float> peaks);
};

/// What rounding to nearest does to a weight or to a layer's inputs.
struct RoundingShares {
    double error = 0;   ///< The relative L2 error.
    double clipped = 0; ///< The share of values beyond the least or the greatest code of their group.
    double flushed = 0; ///< The share of values that become zero, and were not.
};

/// One layer in one format.
struct FormatEffect {
    std::uint64_t bytes = 0;
    double harm = 0; ///< The estimate of what it adds to `HarmReport::measure`.
    RoundingShares weights;
    std::optional<RoundingShares> inputs; ///< Present for a format with "+a".
};

struct LayerHarm {
    std::string path;
    std::vector<std::int64_t> shape;
    DType dtype = DType::Bf16;
    std::uint64_t bytes = 0; ///< The size of its weight with no format.
    ChannelPeaks weightPeaks;
    std::optional<ChannelPeaks> inputPeaks; ///< Absent if no sample has called the layer. Its harms are then unknown.
    /// By `HarmReport::formats`. Absent where the format does not fit the layer's width.
    std::vector<std::optional<FormatEffect>> effects;
};

struct HarmOptions {
    RunSettings settings;
    std::vector<Precision> formats; ///< Empty stands for the usual ones, and those of the plan.
};
HALFWISE_DECLARE_JSON(HarmOptions);

/// The estimated harm of each format in each linear layer that can take one. Harms add up over layers.
struct HarmReport {
    std::string device;
    /// True if harms are KL divergences in nats for each prediction, and false if they are squares of the outputs'
    /// relative error, as for a model that returns no scores of classes or tokens.
    bool isDivergence = true;
    std::vector<Precision> formats;
    std::vector<LayerHarm> layers; ///< In tree order.
    std::optional<SampleChoice> samples;
    std::vector<std::string> notes;

    /// Names what a harm is: "KL" or "squared error".
    std::string_view measure() const { return isDivergence ? "KL" : "squared error"; }
    /// Returns the harm and the bytes with one of `formats` in every layer that it fits.
    FormatEffect totalOf(std::size_t format) const;
};
HALFWISE_DECLARE_JSON(HarmReport);

} // namespace halfwise
