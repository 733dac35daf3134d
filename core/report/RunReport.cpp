#include "core/report/RunReport.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

std::optional<double> meanOf(const std::vector<BatchReport>& batches, std::optional<double> BatchReport::*field)
{
    double sum = 0;
    for (const BatchReport& batch : batches) {
        const std::optional<double>& value = batch.*field;
        if (!value)
            return std::nullopt;
        sum += *value;
    }
    return batches.empty() ? std::nullopt : std::optional(sum / static_cast<double>(batches.size()));
}

} // namespace

DType ModuleReport::dtypeOfLargest() const
{
    // Of equal values, the narrowest dtype has held them.
    const auto largest = std::ranges::max_element(ranges, {}, &DTypeRange::absMax);
    const bool hasOwn = std::ranges::count(ranges, dtype, &DTypeRange::dtype) > 0;
    return largest == ranges.end() || (hasOwn && largest->absMax <= limitsOf(dtype).largest) ? dtype : largest->dtype;
}

std::string ModuleReport::largestText() const
{
    if (!absMax)
        return {};
    const DType held = dtypeOfLargest();
    return held == dtype ? formatNumber(*absMax) : fmt::format("{} in {}", formatNumber(*absMax), dtypeName(held));
}

std::optional<double> worseError(std::optional<double> a, std::optional<double> b)
{
    if (!a || !b)
        return a ? a : b;
    return std::isnan(*a) || *a > *b ? a : b;
}

const Finding* firstErrorIn(const std::vector<Finding>& findings)
{
    const auto found = std::find_if(findings.begin(), findings.end(),
                                    [](const Finding& finding) { return finding.severity == Severity::Error; });
    return found == findings.end() ? nullptr : &*found;
}

std::string describeSetting(std::optional<DType> autocast, const std::string& device, bool exact)
{
    const std::string_view cpu = exact ? "the CPU, with PyTorch's own kernels" : "the CPU, standing in for a GPU";
    return fmt::format("{} on {}", autocast ? fmt::format(" under {} autocast", dtypeName(*autocast)) : "",
                       device == "cpu" ? cpu : device);
}

std::vector<std::string> Finding::modules() const
{
    std::vector<std::string> all{module};
    all.insert(all.end(), alsoIn.begin(), alsoIn.end());
    return all;
}

void Finding::addModule(const std::string& path)
{
    if (path != module && std::find(alsoIn.begin(), alsoIn.end(), path) == alsoIn.end())
        alsoIn.push_back(path);
}

std::string Finding::gist() const
{
    return fmt::format(fmt::runtime(infoOf(kind).gist), fmt::arg("module", moduleLabel(module)),
                       fmt::arg("inputs", listing(inputs, 3)));
}

std::string OperationReport::line() const
{
    std::string text = source.substr(source.rfind('/') + 1) + (code.empty() ? "" : "  ");
    for (const char c : code) {
        if ((c != ' ' && c != '\n') || !text.ends_with(' '))
            text += c == '\n' ? ' ' : c;
    }
    return text;
}

std::string Finding::spread() const
{
    if (alsoIn.empty())
        return {};
    return fmt::format(" The same line does so in {}{} too.", moduleLabel(alsoIn[0]),
                       alsoIn.size() > 1 ? fmt::format(" and {} more", alsoIn.size() - 1) : "");
}

std::string Verification::sentence() const
{
    if (equal.value_or(false))
        return fmt::format("Verified: an exact run equals eager PyTorch bit for bit{}.",
                           retraced ? ", on a trace of this very plan" : "");
    if (equal)
        return fmt::format("Predicted, and PyTorch disagrees: {}.", detail);
    return detail.empty() ? "Predicted from the traces, and not verified against the live model."
                          : fmt::format("Predicted. It cannot be verified, since {}.", detail);
}

std::vector<std::size_t> RunReport::executionOrder() const
{
    std::vector<std::size_t> ordered;
    for (std::size_t module = 0; module < modules.size(); ++module) {
        if (modules[module].order)
            ordered.push_back(module);
    }
    std::sort(ordered.begin(), ordered.end(), [&](auto a, auto b) { return modules[a].order < modules[b].order; });
    return ordered;
}

bool RunReport::finite() const
{
    return std::all_of(batches.begin(), batches.end(), [](const BatchReport& batch) { return batch.finite; });
}

std::optional<double> RunReport::loss() const
{
    return meanOf(batches, &BatchReport::loss);
}

std::optional<double> RunReport::referenceLoss() const
{
    return meanOf(batches, &BatchReport::referenceLoss);
}

std::optional<double> RunReport::error() const
{
    std::optional<double> worst;
    for (const BatchReport& batch : batches)
        worst = worseError(worst, batch.error);
    return worst;
}

bool RunReport::ranOnPlaceholders() const
{
    // The note is that of app/python/halfwise/scrubbing.py, and goes when the inputs are replaced.
    return std::ranges::any_of(notes,
                               [](const std::string& note) { return note.starts_with("The inputs are placeholders"); });
}

bool RunReport::hasWarnings() const
{
    return !finite() || ranOnPlaceholders() ||
           std::any_of(findings.begin(), findings.end(),
                       [](const Finding& finding) { return finding.severity == Severity::Warning; });
}

std::string RunReport::outlook() const
{
    const auto inDType = [&](DType dtype) {
        const auto count = std::count_if(forecast->begin(), forecast->end(),
                                         [&](const Prediction& prediction) { return prediction.dtype == dtype; });
        return fmt::format("{} in {}",
                           count == 0 ? "nowhere"
                                      : "at " + formatCount(static_cast<std::uint64_t>(count), "place", "places"),
                           dtypeName(dtype));
    };
    if (!forecast || forecast->empty())
        return forecast ? "On these inputs, nothing would overflow or vanish in fp16 or bf16." : "";
    return fmt::format("Values would overflow or vanish {}, and {}. A run in that dtype shows whether it does harm.",
                       inDType(DType::Fp16), inDType(DType::Bf16));
}

std::string RunReport::circumstances() const
{
    return formatCount(batches.size(), "batch", "batches") + describeSetting(autocast, device, exact);
}

} // namespace halfwise
