#include "core/report/findings/Verdict.h"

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

/// Returns the worst error of an output other than a loss, or else `overall`, the worst of all.
std::optional<double> errorOfResult(const std::vector<OutputReport>& outputs, std::optional<double> overall)
{
    const std::vector<OutputReport> sorted = byError(outputs);
    return sorted.empty() || !std::isfinite(overall.value_or(0)) ? overall : sorted[0].error;
}

/// Returns a clause such as "the error of logits is 10%". `worst` is used if no outputs are named.
std::string errorClause(const std::vector<OutputReport>& outputs, double worst)
{
    const std::vector<OutputReport> sorted = byError(outputs);
    return sorted.empty() || outputs.size() == 1
               ? "the error is " + errorText(worst)
               : fmt::format("the error of {} is {}", sorted[0].label(), errorText(sorted[0].error.value_or(0)));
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
    if (report.finite() && !report.reference)
        floats = "The outputs are finite, and their error is unknown without a reference.";
    else if (distance > 0 && std::isfinite(*distance) && !hasInvalidReference)
        floats = fmt::format("{} against {}.",
                             capitalised((report.finite() ? "" : "apart from infinities that the reference has too, ") +
                                         errorClause(report.outputs, *distance)),
                             reference);
    else if (!integers.empty() && report.finite() && distance.value_or(0) == 0)
        return integers;
    else if (distance && report.finite())
        floats = fmt::format("The outputs {} {}.", *distance == 0 ? "equal" : "are nothing like", reference);
    return integers.empty() ? floats : floats + ' ' + integers;
}

std::string lossSentence(const RunReport& report)
{
    const std::optional<double> loss = report.loss();
    const std::optional<double> reference = report.referenceLoss();
    if (!loss)
        return {};
    return fmt::format(" The loss is {}{}.", formatNumber(*loss, 5),
                       reference && reference != loss ? ", and the reference's " + formatNumber(*reference, 5) : "");
}

std::string causeSentence(const RunReport& report)
{
    if (const Finding* first = report.firstCause()) {
        const std::string_view headline = infoOf(first->kind).headline;
        if (headline.empty())
            return fmt::format("The result is wrong: {}.", first->gist());
        return fmt::format(fmt::runtime(headline), fmt::arg("module", moduleLabel(first->module)),
                           fmt::arg("reference", dtypeName(report.reference.value_or(DType::Fp32)))) +
               '.';
    }
    if (report.verification.equal == false)
        return "The live model gives other outputs than this run, so do not rely on its figures.";
    const auto warning = std::ranges::find(report.findings, Severity::Warning, &Finding::severity);
    const bool overflows = std::ranges::count(report.findings, FindingKind::Overflow, &Finding::kind) > 0;
    return fmt::format("No {}overflow{}.", overflows ? "harmful " : "",
                       warning == report.findings.end() ? "" : ", but " + warning->gist());
}

Verdict::Safety safetyOf(const RunReport& report)
{
    using enum Verdict::Safety;
    if (report.ranOnPlaceholders())
        return Unjudged;
    if (report.firstError())
        return Unsafe;
    if (report.hasWarnings())
        return Doubtful;
    // A low-bit format does its harm through error alone.
    const auto hasFormat = [](const ModuleReport& module) { return module.format.has_value(); };
    return !report.reference && std::ranges::any_of(report.modules, hasFormat) ? Unjudged : Safe;
}

} // namespace

Verdict::Verdict(const RunReport& report)
    : safety(safetyOf(report)),
      cause((report.ranOnPlaceholders() ? "This run had no real inputs, so it judges no plan. " : "") +
            causeSentence(report)),
      cost(outputsSentence(report) + lossSentence(report))
{
}

std::optional<Severity> severityOf(Verdict::Safety safety)
{
    if (safety == Verdict::Safety::Safe)
        return std::nullopt;
    return safety == Verdict::Safety::Unsafe ? Severity::Error : Severity::Warning;
}

std::string_view safetyName(Verdict::Safety safety)
{
    constexpr std::array kHeadings{"Safe", "Doubtful", "Not safe", "Not judged"};
    return kHeadings.at(static_cast<std::size_t>(safety));
}

std::string OutputReport::label() const
{
    const bool isPosition = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) != 0;
    return name == "output" ? "the output" : isPosition ? "output " + name : name;
}

std::string TriedFix::outcome() const
{
    std::string distance;
    if (const std::optional<double> worst = errorOfResult(outputs, error); worst && std::isfinite(*worst))
        distance = *worst == 0 ? ", the outputs equal the reference" : ", the error is " + errorText(*worst);
    return fmt::format("In a {} run with it, {}{}, and the size is {}.", verified ? "verified" : "predicted",
                       !safe      ? "the plan is still not safe"
                       : doubtful ? "the plan is still doubtful"
                                  : "nothing breaks",
                       distance, formatBytes(bytes));
}

std::optional<double> RunReport::resultError() const
{
    return errorOfResult(outputs, error());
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

std::string_view RunReport::safetyKey() const
{
    constexpr std::array kKeys{"safe", "doubtful", "not_safe", "not_judged"};
    return kKeys.at(static_cast<std::size_t>(safetyOf(*this)));
}

std::string RunReport::verdict() const
{
    const Verdict parts(*this);
    return fmt::format("{}. {} {}", safetyName(parts.safety), parts.cause, parts.cost);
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
