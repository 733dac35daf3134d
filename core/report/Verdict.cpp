// What a run comes to, in a sentence or two: the first cause, and the outputs that it leads to.

#include "core/report/RunReport.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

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

/// Returns a clause such as "the output logits is 10% from the fp32 reference (loss: 34%)". `worst` is used if no
/// outputs are named.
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
    return fmt::format("{} (loss: {})", clause, errorText(loss->error.value_or(0)));
}

std::string outputsSentence(const RunReport& report)
{
    const std::optional<double> distance = report.error();
    const std::string reference = fmt::format("the {} reference", report.referenceName());
    const auto changed = std::ranges::max_element(report.outputs, {}, &OutputReport::changed);
    const std::string integers =
        changed != report.outputs.end() && changed->changed > 0
            ? fmt::format("{} of {} has changed.", capitalised(formatPercent(changed->changed.value_or(0))),
                          changed->label())
            : "";
    const bool hasInvalidReference = firstWithRole(report.findings, FindingKindInfo::Role::ReferenceFails) != nullptr;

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

std::string TriedFix::outcome() const
{
    std::string distance;
    if (error && std::isfinite(*error))
        distance = *error == 0 ? " The outputs equal the reference."
                               : " " + capitalised(distanceClause(outputs, *error, "the reference")) + '.';
    return fmt::format("In a {} run with every fix, {} error remains, and the weights take {}.{}",
                       verified ? "verified" : "predicted", safe ? "no" : "an", formatBytes(bytes), distance);
}

std::optional<double> RunReport::resultError() const
{
    const std::vector<OutputReport> sorted = byError(outputs);
    return sorted.empty() || !std::isfinite(error().value_or(0)) ? error() : sorted[0].error;
}

const Finding* RunReport::firstCause() const
{
    const Finding* first = firstError();
    if (!first)
        return nullptr;
    const FindingKindInfo& info = infoOf(first->kind);
    if (info.causedBy == findings[0].kind)
        return findings.data();
    const Finding* cause = firstWithRole(findings, FindingKindInfo::Role::FiniteCause);
    return cause && info.role == FindingKindInfo::Role::Consequence ? cause : first;
}

std::string RunReport::verdict() const
{
    std::string cause;
    if (const Finding* first = firstCause()) {
        const std::string_view headline = infoOf(first->kind).headline;
        cause = headline.empty() ? "The result is wrong: " + first->gist()
                                 : fmt::format(fmt::runtime(headline), fmt::arg("module", moduleLabel(first->module)),
                                               fmt::arg("reference", dtypeName(reference.value_or(DType::Fp32))));
    } else {
        const auto warning = std::ranges::find(findings, Severity::Warning, &Finding::severity);
        cause = fmt::format("No {}overflow{}",
                            std::ranges::count(findings, FindingKind::Overflow, &Finding::kind) > 0 ? "harmful " : "",
                            warning == findings.end() ? "" : ", but " + warning->gist());
    }
    const std::string_view caveat = ranOnPlaceholders() ? "This run had no real inputs, so it judges no plan. " : "";
    return fmt::format("{}{}. {}", caveat, cause, outputsSentence(*this));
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

} // namespace halfwise
