#include "core/report/RunReport.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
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

HALFWISE_JSON(OutputReport, ("name", name), ("error", error), ("changed", changed), ("is_loss", isLoss))
HALFWISE_JSON(BatchReport, ("finite", finite), ("loss", loss), ("reference_loss", referenceLoss), ("error", error))
HALFWISE_JSON(Prediction, (kInline, finding), ("dtype", dtype))
HALFWISE_JSON(TriedFix, ("rules", changes.rules), ("no_autocast", changes.noAutocast, OmittedIfEmpty), ("safe", safe),
              ("error", error), ("bytes", bytes), ("verified", verified), ("outputs", outputs, Defaulted),
              ("doubtful", doubtful, Defaulted))

/// The key under which the engine tells its client all of a `Verification`.
constexpr const char* kWholeVerification = "verification_state";

namespace fields {
HALFWISE_JSON(RunReport, ("device", device), ("exact", exact), ("reference", referenceName()), ("finite", finite()),
              ("loss", loss()), ("reference_loss", referenceLoss()), ("error", error()),
              ("result_error", resultError()), ("safety", safetyKey()), ("verdict", verdict()),
              ("outputs", outputs, Defaulted), ("samples", samples, Defaulted), ("autocast", autocast),
              ("verified", verification.equal), ("retraced", verification.isRecorded),
              ("verification", verification.sentence()), ("pass_seconds", passSeconds),
              ("first_pass_seconds", firstPassSeconds, Defaulted), ("notes", notes), ("findings", findings),
              ("fix", fix), ("repairs", repairs), ("forecast", forecast), ("batches", batches), ("modules", modules),
              ("operations", operations, OmittedIfEmpty))
} // namespace fields

void to_json(OrderedJson& json, const RunReport& value)
{
    fields::to_json(json, value);
}

void from_json(const Json& json, RunReport& value)
{
    fields::from_json(json, value);
    value.verification = json.value(kWholeVerification, value.verification);
    value.reference = json.at("reference") == "none" ? std::nullopt : std::optional(json["reference"].get<DType>());
    if (!isHalf(value.autocast.value_or(DType::Fp16)) ||
        (value.forecast && !std::ranges::all_of(*value.forecast, isHalf, &Prediction::dtype)))
        throw badInput("Autocast and forecasts are for fp16 or bf16, and the report names another dtype.");
}

OrderedJson toEngineJson(const RunReport& report)
{
    OrderedJson json(report);
    json[kWholeVerification] = report.verification;
    for (std::size_t index = 0; index < report.findings.size(); ++index)
        json["findings"][index] = toEngineJson(report.findings[index]);
    return json;
}

std::optional<double> worseError(std::optional<double> a, std::optional<double> b)
{
    if (!a || !b)
        return a ? a : b;
    return std::isnan(*a) || *a > *b ? a : b;
}

std::string describeSetting(std::optional<DType> autocast, const std::string& device, bool exact)
{
    const std::string_view cpu = exact ? "the CPU, with PyTorch's own kernels" : "the CPU, standing in for a GPU";
    return fmt::format("{} on {}", autocast ? fmt::format(" under {} autocast", dtypeName(*autocast)) : "",
                       device == "cpu" ? cpu : device);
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
    // The note comes from the Python package's export/scrubbing.py, and is removed when the inputs are replaced.
    return std::ranges::any_of(notes,
                               [](const std::string& note) { return note.starts_with("The inputs are placeholders"); });
}

bool RunReport::hasWarnings() const
{
    return !finite() || ranOnPlaceholders() || verification.equal == false ||
           std::any_of(findings.begin(), findings.end(),
                       [](const Finding& finding) { return finding.severity == Severity::Warning; });
}

std::string RunReport::forecastSummary() const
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

std::string RunReport::runDescription() const
{
    return formatCount(batches.size(), "batch", "batches") + describeSetting(autocast, device, exact);
}

} // namespace halfwise
