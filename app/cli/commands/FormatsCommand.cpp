#include "app/cli/PreparedJob.h"
#include "app/jobs/LowBitJobs.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kLayersShown = 15;

std::string harmText(const LayerHarm& layer, const std::optional<FormatEffect>& effect)
{
    return !effect ? "" : layer.inputPeaks ? formatNumber(effect->harm, 2) : "?";
}

/// Returns the layers in tree order: all of them, or those with the largest shares of any format's harm.
std::vector<const LayerHarm*> layersToList(const HarmReport& report, bool all)
{
    std::vector<std::pair<double, const LayerHarm*>> ranked;
    std::vector<double> totals;
    for (std::size_t format = 0; format < report.formats.size(); ++format)
        totals.push_back(report.totalOf(format).harm);
    for (const LayerHarm& layer : report.layers) {
        double share = 0;
        for (std::size_t format = 0; format < totals.size(); ++format)
            share = std::max(share, layer.effects[format].value_or(FormatEffect()).harm / totals[format]);
        ranked.emplace_back(-share, &layer);
    }
    std::ranges::sort(ranked);
    std::vector<const LayerHarm*> layers;
    for (const auto& [share, layer] :
         std::span(ranked).first(all ? ranked.size() : std::min(ranked.size(), kLayersShown)))
        layers.push_back(layer);
    std::ranges::sort(layers);
    return layers;
}

void printHarms(const HarmReport& report, bool all)
{
    std::vector<std::string> heading{fmt::format("Estimated {}", report.measure())};
    std::vector<std::string> harms{"All layers"};
    std::vector<std::string> sizes{"Their size"};
    for (std::size_t format = 0; format < report.formats.size(); ++format) {
        heading.push_back(report.formats[format].name());
        harms.push_back(formatNumber(report.totalOf(format).harm, 2));
        sizes.push_back(formatBytes(report.totalOf(format).bytes));
    }
    Table table('l' + std::string(report.formats.size(), 'r'), heading);
    const std::vector<const LayerHarm*> layers = layersToList(report, all);
    for (const LayerHarm* layer : layers) {
        std::vector row{moduleLabel(layer->path)};
        for (const std::optional<FormatEffect>& effect : layer->effects)
            row.push_back(harmText(*layer, effect));
        table.add(std::move(row));
    }
    table.add(harms, Tone::Strong);
    table.add(sizes, Tone::Strong);
    table.print();
    if (layers.size() < report.layers.size())
        fmt::print("These {} of {} layers suffer the most; --all lists every one, and --layers shows why.\n",
                   layers.size(), report.layers.size());
}

void printChannels(std::string_view subject, const ChannelPeaks& peaks)
{
    std::vector<std::string> outliers;
    for (const ChannelPeaks::Outlier& outlier : peaks.outliers)
        outliers.push_back(fmt::format("{} ({}×)", outlier.channel, formatNumber(outlier.ratio, 2)));
    outliers.resize(peaks.outlierCount);
    fmt::print("{}: the median channel peaks at {}, and {}.\n", subject, formatNumber(peaks.median, 2),
               outliers.empty() ? "none is an outlier"
                                : fmt::format("the outliers are {}", listing(outliers, peaks.outliers.size())));
}

void printCauses(const HarmReport& report, const LayerHarm& layer)
{
    printLines(stdout,
               fmt::format("{}: {} in {}", moduleLabel(layer.path), formatShape(layer.shape), dtypeName(layer.dtype)),
               Tone::Strong);
    printChannels("Weight", layer.weightPeaks);
    if (layer.inputPeaks)
        printChannels("Inputs", *layer.inputPeaks);
    Table table("lrrrrrrrr", {"Format", "Size", fmt::format("Estimated {}", report.measure()), "Weight error",
                              "Clipped", "Flushed", "Input error", "Clipped", "Flushed"});
    for (std::size_t format = 0; format < report.formats.size(); ++format) {
        const std::optional<FormatEffect>& effect = layer.effects[format];
        if (!effect)
            continue;
        std::vector row{report.formats[format].name(), formatBytes(effect->bytes), harmText(layer, effect)};
        for (const std::optional<RoundingShares>& shares : {std::optional(effect->weights), effect->inputs}) {
            if (shares)
                row.insert(row.end(),
                           {errorText(shares->error), formatPercent(shares->clipped), formatPercent(shares->flushed)});
        }
        table.add(std::move(row));
    }
    table.print();
    fmt::print("\n");
}

} // namespace

int formatsCommand(const Arguments& arguments)
{
    ProgressLine line;
    PreparedJob job(arguments, line.progress());
    HarmReport report = formatsJob(job.engines, job.input, {job.settings, arguments.formats}, line.progress()).report;
    line.clear();

    const std::string& match = arguments.style.operations;
    if (!match.empty()) {
        const ModuleTree& tree = *job.input.tree;
        const std::vector<bool> wanted = modulesMatching({match}, tree);
        std::erase_if(report.layers,
                      [&](const LayerHarm& layer) { return !wanted[tree.findModule(layer.path).value()]; });
        if (report.layers.empty())
            throw badInput("'{}' matches no linear layer that can take a format.", match);
    }
    report.notes.insert(report.notes.end(), job.notes.begin(), job.notes.end());
    if (arguments.style.json) {
        fmt::print("{}\n", dumpJson(OrderedJson(report), 2));
        return 0;
    }
    for (std::size_t layer = 0; !match.empty() && layer < report.layers.size(); ++layer)
        printCauses(report, report.layers[layer]);
    if (match.empty())
        printHarms(report, arguments.style.all);
    for (const std::string& note : report.notes)
        printLines(stdout, "Note: " + note);
    return 0;
}

} // namespace halfwise
