#include "core/report/BenchmarkReport.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include <fmt/core.h>

namespace halfwise {
namespace {

/// Timings vary by about this factor, so a smaller difference is not reported.
constexpr double kNotableRatio = 1.05;

std::string comparedWithFp32(double value, double base, std::string_view what)
{
    if (value > base * kNotableRatio)
        return fmt::format("{} times fp32's {}", formatNumber(value / base, 2), what);
    return value * kNotableRatio < base ? fmt::format("{} of fp32's {}", formatPercent(value / base), what)
                                        : fmt::format("about as much {} as fp32", what);
}

} // namespace

std::string formatSeconds(double seconds)
{
    return seconds < 1 ? formatNumber(seconds * 1000) + " ms" : formatNumber(seconds) + " s";
}

std::string formatRatio(double value, double base)
{
    return value > 0 && base > 0 ? fmt::format("{:.{}f}×", value / base, value < 10 * base ? 2 : 0) : "";
}

bool BenchmarkReport::disappoints(const BenchmarkComparison& comparison) const
{
    const BenchmarkVariant& plan = comparison.plan;
    const BenchmarkVariant& fp32 = comparison.fp32;
    return !plan.isMeasured() || (fp32.isMeasured() && (static_cast<double>(plan.peakBytes) >
                                                            static_cast<double>(fp32.peakBytes) * kNotableRatio ||
                                                        (!isOnCpu() && plan.seconds > fp32.seconds * kNotableRatio)));
}

std::string BenchmarkReport::labelOf(const BenchmarkVariant& variant) const
{
    return variant.name == "autocast" ? fmt::format("{} autocast", dtypeName(autocastDType)) : variant.name;
}

std::string BenchmarkReport::verdict(const BenchmarkComparison& comparison) const
{
    const BenchmarkVariant& plan = comparison.plan;
    const BenchmarkVariant& fp32 = comparison.fp32;
    if (!plan.isMeasured() || !fp32.isMeasured())
        return plan.isMeasured() ? "There is no fp32 run to compare the plan with. " + fp32.failure
                                 : "The plan could not be measured. " + plan.failure;
    const std::string memory =
        comparedWithFp32(static_cast<double>(plan.peakBytes), static_cast<double>(fp32.peakBytes), "memory");
    const std::string time = comparedWithFp32(plan.seconds, fp32.seconds, "time");
    const std::string casts =
        plan.casts > fp32.casts
            ? fmt::format(" It adds {} to each {}.", formatCount(plan.casts - fp32.casts, "cast", "casts"),
                          comparison.trains ? "step" : "pass")
            : "";
    const bool isSlower = plan.seconds > fp32.seconds * kNotableRatio;
    if (isOnCpu())
        return fmt::format("By the estimate, the plan needs {}.{}{}", memory, casts,
                           isSlower ? fmt::format(" On this CPU it is slower, at {}.", time) : "");
    return fmt::format("The plan {}takes {}, and needs {}.{}", isSlower ? "is slower: it " : "", time, memory, casts);
}

std::vector<std::string> BenchmarkReport::notes() const
{
    std::vector<std::string> sentences{
        fmt::format("Measured in eager PyTorch {} on {}, with the largest batch: {}.", torchVersion, device, batch)};
    if (isOnCpu())
        sentences.emplace_back("With no GPU, memory is an estimate from the tensors that the operations hold at once. "
                               "The times are this CPU's, and say nothing about a speed-up on a GPU.");
    for (const BenchmarkComparison& comparison : comparisons) {
        for (const BenchmarkVariant* variant : comparison.all()) {
            if (variant->repaired || !variant->isMeasured())
                sentences.push_back(fmt::format(
                    "{}, {}: {}", comparison.title(), labelOf(*variant),
                    variant->repaired
                        ? "PyTorch refuses it as it is, so its time includes watching every call for repairs."
                        : variant->failure));
        }
    }
    return sentences;
}

OrderedJson BenchmarkReport::toJson(const BenchmarkComparison& comparison) const
{
    OrderedJson variants = OrderedJson::array();
    for (const BenchmarkVariant* variant : comparison.all()) {
        const auto measured = [&](auto value) { return variant->isMeasured() ? OrderedJson(value) : OrderedJson(); };
        variants.push_back({{"name", variant->name},
                            {"seconds", measured(variant->seconds)},
                            {"peak_bytes", measured(variant->peakBytes)},
                            {"estimated", isOnCpu()},
                            {"passes", variant->passes},
                            {"casts", measured(variant->casts)},
                            {"failure", variant->isMeasured() ? OrderedJson() : OrderedJson(variant->failure)}});
    }
    return {{"device", device},     {"train", comparison.trains},     {"autocast", dtypeName(autocastDType)},
            {"variants", variants}, {"verdict", verdict(comparison)}, {"notes", notes()}};
}

} // namespace halfwise
