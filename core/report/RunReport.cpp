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

std::string capitalised(std::string text)
{
    text.at(0) = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
    return text;
}

/// The floating outputs that differ from the reference's, the worst first, with any loss behind the others.
std::vector<OutputReport> byError(std::vector<OutputReport> outputs)
{
    std::erase_if(outputs, [](const OutputReport& output) { return !output.error; });
    std::stable_sort(outputs.begin(), outputs.end(), [](const OutputReport& a, const OutputReport& b) {
        return std::pair(!a.isLoss, a.error) > std::pair(!b.isLoss, b.error);
    });
    return outputs;
}

/// Such as "logits is 10% from the fp32 reference, and loss 34%". `worst` serves a record that names no outputs.
std::string distanceClause(const std::vector<OutputReport>& outputs, double worst, std::string_view reference)
{
    const std::vector<OutputReport> sorted = byError(outputs);
    if (sorted.empty() || outputs.size() == 1)
        return fmt::format("the outputs are {} from {}", errorText(worst), reference);
    const std::string clause =
        fmt::format("the output {} is {} from {}", sorted[0].name, errorText(sorted[0].error.value_or(0)), reference);
    const auto loss = std::ranges::find_if(sorted, &OutputReport::isLoss);
    if (loss == sorted.end() || loss == sorted.begin())
        return clause;
    return fmt::format("{}, and the loss {}", clause, errorText(loss->error.value_or(0)));
}

std::string outputsSentence(const RunReport& report)
{
    const std::optional<double> distance = report.error();
    const std::string reference = fmt::format("the {} reference", report.reference ? dtypeName(*report.reference) : "");
    const auto changed = std::ranges::max_element(report.outputs, {}, &OutputReport::changed);
    const std::string integers =
        changed != report.outputs.end() && changed->changed > 0
            ? fmt::format("{} of {} has changed.", capitalised(formatPercent(changed->changed.value_or(0))),
                          changed->label())
            : "";
    const bool hasInvalidReference = std::ranges::count(report.findings, "reference_nonfinite", &Finding::kind) > 0;

    std::string floats = report.finite() ? "The outputs are finite." : "The outputs hold inf or NaN.";
    if (distance > 0 && std::isfinite(*distance) && !hasInvalidReference)
        floats = report.finite() ? capitalised(distanceClause(report.outputs, *distance, reference)) + '.'
                                 : fmt::format("Apart from infinities that the reference has too, {}.",
                                               distanceClause(report.outputs, *distance, reference));
    else if (!integers.empty() && report.finite() && distance.value_or(0) == 0)
        return integers;
    else if (distance && report.finite())
        floats = fmt::format("The outputs {} {}.", *distance == 0 ? "equal" : "are nothing like", reference);
    return integers.empty() ? floats : floats + ' ' + integers;
}

} // namespace

std::string errorText(double error)
{
    return formatNumber(error * 100, 2) + '%';
}

std::string OutputReport::label() const
{
    const bool isPosition = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) != 0;
    return name == "output" ? "the output" : isPosition ? "output " + name : name;
}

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
    static const std::map<std::string, std::string_view> phrases{
        {"precision_loss", "precision is lost"},
        {"underflow", "values vanish"},
        {"path_changed", "a branch would change"},
        {"overflow", "values overflow"},
        {"weight_overflow", "weights overflow"},
        {"nan", "NaN is made"},
        {"gradient_underflow", "gradients vanish"},
        {"update_lost", "updates are rounded away"},
        {"optimizer_nonfinite", "the optimiser overflows"},
        {"choice_changed", "choices change"},
        {"reference_nonfinite", "the reference makes inf or NaN"}};
    if (kind == "input_rounded")
        return fmt::format("the input {} loses digits that the model needs", listing(inputs, 3));
    if (kind == "result_wrong")
        return "the result is far off";
    const auto phrase = phrases.find(kind);
    return fmt::format("{} in {}", phrase == phrases.end() ? "PyTorch would raise" : phrase->second,
                       moduleLabel(module));
}

std::string Finding::spread() const
{
    if (alsoIn.empty())
        return {};
    return fmt::format(" The same line does so in {}{} too.", moduleLabel(alsoIn[0]),
                       alsoIn.size() > 1 ? fmt::format(" and {} more", alsoIn.size() - 1) : "");
}

std::string TriedFix::outcome() const
{
    std::string distance;
    if (error && std::isfinite(*error))
        distance = *error == 0 ? " The outputs equal the reference."
                               : " " + capitalised(distanceClause(outputs, *error, "the reference")) + '.';
    return fmt::format("In a {} run with every fix, {} error remains, and the weights take {}.{}",
                       verified ? "verified" : "predicted", safe ? "no" : "an", formatBytes(bytes), distance);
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

bool RunReport::follows(const RunOptions& options) const
{
    return exact == options.exact && reference == options.reference &&
           (options.device == askedDevice || options.device == device);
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

bool RunReport::hasWarnings() const
{
    return !finite() || std::any_of(findings.begin(), findings.end(),
                                    [](const Finding& finding) { return finding.severity == Severity::Warning; });
}

const Finding* RunReport::firstCause() const
{
    const Finding* first = firstError();
    if (!first || first->kind != "result_wrong")
        return first;
    const auto cause = std::ranges::find_if(findings, [](const Finding& finding) {
        constexpr std::array<std::string_view, 5> kinds{"input_rounded", "choice_changed", "precision_loss",
                                                        "underflow", "path_changed"};
        return std::ranges::count(kinds, finding.kind) > 0;
    });
    return cause == findings.end() ? first : &*cause;
}

std::string RunReport::verdict() const
{
    std::string cause;
    if (const Finding* first = firstCause()) {
        if (first->kind == "nan" || first->kind.ends_with("overflow"))
            cause =
                fmt::format("First {} in {}", first->kind == "nan" ? "NaN" : "overflow", moduleLabel(first->module));
        else if (first->kind == "reference_nonfinite")
            cause = fmt::format("The model fails in {} too, first in {}", dtypeName(reference.value_or(DType::Fp32)),
                                moduleLabel(first->module));
        else
            cause = first->kind == "result_wrong" ? "The result is wrong" : "The result is wrong: " + first->gist();
    } else {
        const auto warning = std::ranges::find(findings, Severity::Warning, &Finding::severity);
        cause = fmt::format("No {}overflow{}",
                            std::ranges::count(findings, "overflow", &Finding::kind) > 0 ? "harmful " : "",
                            warning == findings.end() ? "" : ", but " + warning->gist());
    }
    return fmt::format("{}. {}", cause, outputsSentence(*this));
}

std::string RunReport::errorsByOutput() const
{
    constexpr std::size_t kMostNamed = 6;
    std::vector<std::string> clauses;
    for (const OutputReport& output : byError(outputs))
        clauses.push_back(
            fmt::format("{} {}", output.label(),
                        std::isfinite(output.error.value_or(0)) ? errorText(output.error.value_or(0)) : "infinite"));
    return clauses.size() < 2 || error() == 0 ? "" : fmt::format("Error by output: {}.", listing(clauses, kMostNamed));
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
