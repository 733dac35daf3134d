#include "core/search/FormatChoice.h"

#include "core/plan/tree/LinearLayers.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

/// The number of values in the linear layers of each width.
using Widths = std::map<std::uint64_t, std::uint64_t>;

Widths widthsIn(const ModuleTree& tree)
{
    Widths widths;
    for (const LinearLayer& layer : linearLayersOf(tree)) {
        if (layer.weight)
            widths[static_cast<std::uint64_t>(tree.tensors()[*layer.weight].data.shape[1])] +=
                tree.countOf(*layer.weight);
    }
    return widths;
}

/// Returns the share of the values that lie in layers which the format fits.
double shareFitting(const LowBitFormat& format, const Widths& widths)
{
    double fitting = 0;
    double all = 0;
    for (const auto& [width, values] : widths) {
        all += static_cast<double>(values);
        fitting += format.fits(width) ? static_cast<double>(values) : 0;
    }
    return all > 0 ? fitting / all : 1;
}

LowBitFormat groupedIntegers(int bits, std::uint32_t group)
{
    return {static_cast<std::uint8_t>(bits), LowBitFormat::Element::Integer, LowBitFormat::Scaling::Group, group, true};
}

} // namespace

std::vector<LowBitFormat> formatsAmong(const std::vector<Precision>& precisions)
{
    std::vector<LowBitFormat> formats;
    for (const Precision& precision : precisions) {
        if (const std::optional<LowBitFormat> format = precision.format())
            formats.push_back(*format);
    }
    return formats;
}

LowBitFormat narrowedToFit(LowBitFormat format, const StoredTensor& matrix)
{
    constexpr std::uint32_t kShortestGroup = 16;
    while (format.scaling == LowBitFormat::Scaling::Group &&
           !format.fits(static_cast<std::uint64_t>(matrix.data.shape.at(1)))) {
        if ((format.group /= 2) < kShortestGroup)
            return {format.bits};
    }
    return format;
}

std::vector<LowBitFormat> formatsToShow(const ModuleTree& tree, const Plan& plan)
{
    const Widths widths = widthsIn(tree);
    std::uint32_t group = 128;
    while (group > 32 && shareFitting(groupedIntegers(4, group), widths) < 0.9)
        group /= 2;
    std::vector<LowBitFormat> formats = LowBitFormat::parseList("int8,int8+a,fp8,nvfp4,mxfp4");
    for (const int bits : {6, 5, 4, 3})
        formats.push_back(groupedIntegers(bits, group));
    formats.push_back(groupedIntegers(4, 32));
    if (shareFitting(formats.back(), widths) < 0.9)
        formats.push_back({4});
    std::erase_if(formats, [&](const LowBitFormat& format) { return shareFitting(format, widths) == 0; });
    for (const Rule& rule : plan.rules) {
        if (const std::optional<LowBitFormat> format = rule.precision.format())
            formats.push_back(*format);
    }
    const auto rank = [](const LowBitFormat& format) { return std::pair(-format.bitsPerValue(), format); };
    std::ranges::sort(formats, {}, rank);
    formats.erase(std::unique(formats.begin(), formats.end()), formats.end());
    return formats;
}

std::vector<LowBitFormat> formatsToSearch(const ModuleTree& tree)
{
    const Widths widths = widthsIn(tree);
    std::vector<LowBitFormat> formats{{8}};
    for (const int bits : {7, 6, 5, 4, 3}) {
        for (const std::uint32_t group : {32, 64, 128}) {
            if (shareFitting(groupedIntegers(bits, group), widths) > 0)
                formats.push_back(groupedIntegers(bits, group));
        }
        if (shareFitting(groupedIntegers(bits, 32), widths) < 1)
            formats.push_back({static_cast<std::uint8_t>(bits)});
    }
    return formats;
}

std::optional<std::vector<std::size_t>> chooseWithinBudget(const std::vector<std::vector<LayerOption>>& layers,
                                                           std::uint64_t budget)
{
    // The table counts the bytes beyond each layer's smallest option in steps, and rounds them up.
    constexpr std::uint64_t kMostSteps = 50'000;
    std::vector<std::uint64_t> least;
    std::uint64_t spare = budget;
    std::uint64_t usable = 0;
    for (const std::vector<LayerOption>& options : layers) {
        const auto [smallest, largest] = std::ranges::minmax(options, {}, &LayerOption::bytes);
        if (smallest.bytes > spare)
            return std::nullopt;
        spare -= least.emplace_back(smallest.bytes);
        usable += largest.bytes - smallest.bytes;
    }
    const std::uint64_t step = std::min(spare, usable) / kMostSteps + 1;
    const std::size_t steps = std::min(spare / step, usable / step + layers.size());
    const auto costOf = [&](std::size_t layer, std::size_t option) {
        return (layers[layer][option].bytes - least[layer] + step - 1) / step;
    };

    constexpr double kWorst = 1e200; // stands for an infinite harm, so that some option always wins
    std::vector<double> harms(steps + 1);
    std::vector<std::vector<std::uint16_t>> taken(layers.size(), std::vector<std::uint16_t>(steps + 1));
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        std::vector<double> next(steps + 1, HUGE_VAL);
        for (std::size_t option = 0; option < layers[layer].size(); ++option) {
            const double harm = std::min(kWorst, layers[layer][option].harm);
            for (std::size_t cost = costOf(layer, option), room = cost; room <= steps; ++room) {
                if (harms[room - cost] + harm < next[room]) {
                    next[room] = harms[room - cost] + harm;
                    taken[layer][room] = static_cast<std::uint16_t>(option);
                }
            }
        }
        harms = std::move(next);
    }
    std::vector<std::size_t> choice(layers.size());
    for (std::size_t layer = layers.size(), room = steps; layer-- > 0; room -= costOf(layer, choice[layer]))
        choice[layer] = taken[layer][room];
    return choice;
}

} // namespace halfwise
