#include "core/report/ModuleSummary.h"

#include "core/report/HarmlessInfinities.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

template <class T>
std::optional<T> lesserKnown(std::optional<T> a, std::optional<T> b)
{
    return a && b ? std::min(a, b) : a ? a : b;
}

void mergeRanges(std::vector<DTypeRange>& sum, const std::vector<DTypeRange>& part)
{
    for (const DTypeRange& range : part) {
        const auto known = std::ranges::find(sum, range.dtype, &DTypeRange::dtype);
        if (known == sum.end())
            sum.push_back(range);
        else
            *known = {range.dtype, std::min(known->absMin, range.absMin), std::max(known->absMax, range.absMax), 0};
    }
}

ModuleSummary summaryOfOwnCode(const RunReport& report, std::size_t module, const std::set<std::string>& harmless)
{
    ModuleSummary own{module < report.modules.size() ? report.modules[module] : ModuleReport()};
    own.module = own.ownErrorModule = module;
    own.count = own.order ? 1 : 0;
    own.harmlessInfinities = harmless.contains(own.path) ? own.infinities : 0;
    own.referencePeak = own.absMax == own.peak ? own.referenceAbsMax : std::nullopt;
    for (DTypeRange range : std::exchange(own.ranges, {})) {
        const bool isWider = bitWidth(range.dtype) > bitWidth(own.dtype);
        if (!isWider && range.absMax > own.peak.value_or(HUGE_VAL)) // a mask, which the RMS has counted too
            range = {range.dtype, range.absMin, own.peak.value_or(0), 0};
        if (range.absMax >= range.absMin)
            (isWider ? own.widerRanges : own.ranges).push_back(range);
    }
    if (module == ModuleTree::kRoot && report.resultError())
        own.error = report.resultError();
    return own;
}

/// `isCalled` is false for a module such as a ModuleList, which has no arguments and results of its own.
void addChildSummary(ModuleSummary& sum, const ModuleSummary& child, bool isCalled)
{
    if (!isCalled) {
        sum.error = worseError(sum.error, child.error);
        if (child.order && lesserKnown(sum.order, child.order) == child.order)
            sum.inheritedError = child.inheritedError;
    }
    if (child.ownError && (!sum.ownError || std::isnan(*child.ownError) || *child.ownError > *sum.ownError)) {
        sum.ownError = child.ownError;
        sum.ownErrorModule = child.ownErrorModule;
    }
    if (child.count > 0)
        sum.rms = sum.count == 0 ? child.rms : std::nullopt;
    sum.count += child.count;
    sum.harmlessInfinities += child.harmlessInfinities;
    sum.order = lesserKnown(sum.order, child.order);
    sum.absMin = lesserKnown(sum.absMin, child.absMin);
    sum.headroom = lesserKnown(sum.headroom, child.headroom);
    for (const auto largest : {&ModuleReport::absMax, &ModuleReport::peak, &ModuleReport::referenceAbsMax})
        sum.*largest = std::max(sum.*largest, child.*largest);
    sum.referencePeak = std::max(sum.referencePeak, child.referencePeak);
    for (const auto count : {&ModuleReport::values, &ModuleReport::infinities, &ModuleReport::nans,
                             &ModuleReport::overflow, &ModuleReport::underflow})
        sum.*count += child.*count;
    sum.exponents.merge(child.exponents);
    mergeRanges(sum.ranges, child.ranges);
    mergeRanges(sum.widerRanges, child.widerRanges);
}

} // namespace

std::string ModuleSummary::label() const
{
    return moduleLabel(path) + (isOwnCode ? " itself" : "");
}

DType ModuleSummary::dtypeOfPeak() const
{
    // Where several dtypes hold the peak, as on both sides of a cast, the one of least range counts.
    const auto rank = [](const DTypeRange& range) { return std::pair(range.absMax, -limitsOf(range.dtype).largest); };
    return ranges.empty() ? dtype : std::ranges::max(ranges, {}, rank).dtype;
}

std::optional<double> ModuleSummary::differentReferencePeak() const
{
    const double excess = referencePeak.value_or(0) - peak.value_or(0);
    // Among several modules, the one with the peak may be missing from `referencePeak`.
    return referencePeak > 0 && (count == 1 ? std::abs(excess) : excess) > 0.1 * referencePeak.value_or(0)
               ? referencePeak
               : std::nullopt;
}

std::vector<ModuleSummary> summarizeSubtrees(const RunReport& report, const ModuleTree& tree)
{
    const std::set<std::string> harmless = modulesWithHarmlessInfinities(report);
    std::vector<ModuleSummary> sums;
    std::vector<bool> isCalled;
    sums.reserve(tree.modules().size());
    for (std::size_t module = 0; module < tree.modules().size(); ++module)
        isCalled.push_back(sums.emplace_back(summaryOfOwnCode(report, module, harmless)).error.has_value());
    for (std::size_t module = sums.size(); module-- > 1;) {
        const std::size_t parent = tree.modules()[module].parent;
        addChildSummary(sums[parent], sums[module], isCalled[parent]);
    }
    return sums;
}

std::vector<std::size_t> representativesOf(const ModuleTree& tree, const std::set<std::size_t>& open)
{
    std::vector<std::size_t> standsFor(tree.modules().size(), ModuleTree::kRoot);
    for (std::size_t module = 1; module < standsFor.size(); ++module) {
        const std::size_t above = standsFor[tree.modules()[module].parent];
        standsFor[module] = open.contains(above) ? module : above;
    }
    return standsFor;
}

std::vector<ModuleSummary> summarizeInSight(const RunReport& report, const ModuleTree& tree,
                                            const std::set<std::size_t>& open)
{
    std::vector<ModuleSummary> subtrees = summarizeSubtrees(report, tree);
    const std::vector<std::size_t> standsFor = representativesOf(tree, open);
    const std::set<std::string> harmless = modulesWithHarmlessInfinities(report);
    std::vector<ModuleSummary> inSight;
    for (std::size_t module = 0; module < subtrees.size(); ++module) {
        if (standsFor[module] != module)
            continue;
        const bool isOwnCode = open.contains(module) && !tree.modules()[module].children.empty();
        ModuleSummary summary = isOwnCode ? summaryOfOwnCode(report, module, harmless) : std::move(subtrees[module]);
        summary.isOwnCode = isOwnCode;
        if (summary.order)
            inSight.push_back(std::move(summary));
    }
    std::ranges::sort(inSight, {}, &ModuleSummary::order);
    return inSight;
}

std::vector<ModuleSummary> summarizeEachModule(const RunReport& report, const ModuleTree& tree)
{
    const std::set<std::string> harmless = modulesWithHarmlessInfinities(report);
    std::vector<ModuleSummary> all;
    for (const std::size_t module : report.executionOrder())
        all.emplace_back(summaryOfOwnCode(report, module, harmless)).isOwnCode =
            !tree.modules().at(module).children.empty();
    return all;
}

std::string peakText(std::optional<double> peak, std::optional<double> headroom)
{
    return headroom == 0 ? "inf" : peak ? formatNumber(*peak) : "";
}

} // namespace halfwise
