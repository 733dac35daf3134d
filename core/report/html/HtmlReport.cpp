#include "core/report/html/HtmlReport.h"

#include "core/base/JsonFields.h"
#include "core/export/EmbeddedPlan.h"
#include "core/plan/Resolution.h"
#include "core/plan/Totals.h"
#include "core/report/ModuleSummary.h"
#include "core/report/findings/FindingGroups.h"
#include "core/report/findings/PlanVerdict.h"
#include "core/report/html/Charts.h"
#include "core/report/html/Markup.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

constexpr std::string_view kStyleSheet = R"(
:root { color-scheme: light dark; --text: #1d2329; --muted: #5d6873; --ground: #fff; --rule: #dde2e7; --heat: #14507a }
@media screen and (prefers-color-scheme: dark) {
  :root { --text: #e4e7ea; --muted: #a0a9b2; --ground: #1c1f23; --rule: #3a4047; --heat: #8fd0ff } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--text); background: var(--ground); max-width: 62em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 1.8em; font-size: 1.2em } summary { cursor: pointer; margin: .6em 0 }
.muted, figcaption, th { color: var(--muted) } figure { margin: 1em 0 } figcaption { font-size: .9em }
.error, .warning, .note, .good { border-left: 4px solid; padding: .5em .9em; margin: .6em 0 }
.error { border-color: #d3262e; background: #d3262e18 } .warning { border-color: #b8860b; background: #b8860b18 }
.note { border-color: #7a8794; background: #7a879418 } .good { border-color: #2e8b57; background: #2e8b5718 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } pre { white-space: pre-wrap; margin: .3em 0 }
td, th { padding: .2em 1.4em .2em 0; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
td:first-child, th:first-child { text-align: left; white-space: normal }
.prose td, .prose th { text-align: left; white-space: pre-wrap; vertical-align: top; min-width: 4em }
svg text { font-size: 12px; fill: var(--muted) } .grid { stroke: var(--rule) } .heat { fill: var(--heat) }
.bad { fill: #d3262e } .faint { fill: #7466c9 } .hover { fill: transparent } .hover:hover { fill: #8884 }
.cross { stroke: #d3262e; fill: none } .dots { stroke: var(--text); stroke-width: 3; stroke-linecap: round }
.line { fill: none; stroke: var(--heat); stroke-width: 2 } .dashed { stroke: var(--muted); stroke-dasharray: 4 3 }
)";

constexpr std::string_view kContents =
    "This page contains the model's name, the names and statistics of its modules, the plan, and any lines of code and "
    "file paths that its findings and notes quote. It contains no weights";

std::string element(std::string_view tag, std::string_view text, std::string_view style = {})
{
    return text.empty() ? ""
                        : fmt::format("<{0}{1}>{2}</{0}>\n", tag,
                                      style.empty() ? "" : fmt::format(" class=\"{}\"", style), htmlText(text));
}

std::string htmlTable(const HtmlReport::Table& rows)
{
    std::string html = "<table>\n";
    for (const std::vector<std::string>& row : rows) {
        html += "<tr>";
        for (const std::string& cell : row)
            html += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", htmlText(cell));
        html += "</tr>\n";
    }
    return html + "</table>\n";
}

std::string folded(std::string_view summary, const std::string& html)
{
    return "<details>" + element("summary", summary) + html + "</details>\n";
}

std::string captioned(const std::string& svg, std::string_view caption)
{
    return svg.empty() ? "" : "<figure>" + svg + element("figcaption", caption) + "</figure>\n";
}

std::string findingHtml(const Finding& finding)
{
    return fmt::format(
               "<div class=\"{}\">{}{}<br>\n", severityName(finding.severity),
               element("b", fmt::format("{}: {} in {}{}", severityName(finding.severity), infoOf(finding.kind).key,
                                        moduleLabel(finding.module),
                                        finding.moment ? fmt::format(" from step {}", finding.moment->step) : "")),
               element("span", formatCount(finding.count, "value", "values"), "muted")) +
           htmlText(finding.message) + element("div", finding.source, "muted") + element("pre", finding.code) +
           element("pre", finding.replacement.empty() ? "" : "Write: " + finding.replacement) +
           element("pre", finding.fix.empty() ? "" : "Fix: " + asOptions(finding.fix)) + "</div>\n";
}

std::string findingsHtml(const std::vector<Finding>& listed, bool withFixes = true)
{
    const std::vector<Finding> findings = withFixes ? listed : withoutFixes(listed);
    std::string html;
    for (const FindingGroup& cause : groupByCause(listed)) {
        std::string followOns;
        for (const std::size_t index : cause.followOns)
            followOns += findingHtml(findings[index]);
        html += findingHtml(findings[cause.finding]);
        if (!followOns.empty())
            html += folded(formatCount(cause.followOns.size(), "follow-on finding", "follow-on findings"), followOns);
    }
    return html;
}

std::string planHtml(const ModuleTree& tree, Plan plan)
{
    const Totals planned = sumOfAll(tree, resolve(plan, tree));
    const Totals stored = sumOfAll(tree, resolve({}, tree));
    HtmlReport::Table sizes{{"Weights", "Stored", "Under the plan"}};
    Totals both = stored;
    both.add(planned);
    for (const auto& [name, bytes] : both.shares()) {
        const std::uint64_t before = stored.bytesIn(name);
        sizes.push_back({name, formatBytes(before), formatBytes(bytes - before)});
    }
    sizes.push_back({"All", formatBytes(stored.allBytes()), formatBytes(planned.allBytes())});
    plan.saved = {};
    return element("h2", "Plan") +
           element("p", plan.rules.empty() ? "It has no rules: every weight is as stored." : "") +
           element("pre", optionsOf(plan)) + htmlTable(sizes) +
           folded("As a file for --plan", element("pre", dumpJson(withoutLocalPaths(plan).toJson(), 2)));
}

std::string modulesHtml(const RunReport& report, const ModuleTree& tree)
{
    const auto error = [](std::optional<double> value) { return value ? errorText(*value) : ""; };
    const auto count = [](std::uint64_t values) { return values > 0 ? formatCount(values) : ""; };
    HtmlReport::Table table{{"Module", "Dtype", "Peak", "Headroom", "Overflow", "Underflow", "Own error", "Error"}};
    for (const ModuleSummary& module : summarizeEachModule(report, tree)) {
        table.push_back({module.label(), module.precisionName(), peakText(module.peak, module.headroom),
                         module.headroom ? headroomText(*module.headroom) : "", count(module.overflow),
                         count(module.underflow), error(module.ownError), error(module.error)});
    }
    return folded(formatCount(table.size() - 1, "module", "modules") + ", in the order of execution", htmlTable(table));
}

std::string runHtml(const RunReport& report, const ModuleTree& tree)
{
    const std::optional<Severity> severity = severityOf(Verdict(report).safety);
    std::string html = element("p", report.verdict(), severity ? severityName(*severity) : "good");
    if (report.fix)
        html += element("pre", "Fix: " + asOptions(report.fix->changes)) + element("p", report.fix->outcome());
    const std::string setting = fmt::format("Ran {}. {}", report.runDescription(), report.verification.sentence());
    html += element("p", report.errorsByOutput()) + element("p", setting) + element("p", report.forecastSummary());
    for (const std::string& note : report.notes)
        html += element("p", note, "muted");

    std::vector<Finding> findings = report.findings;
    for (const Prediction& prediction : report.forecast.value_or(std::vector<Prediction>()))
        findings.push_back(prediction.finding);
    if (!findings.empty())
        html += element("h2", "Findings") + findingsHtml(findings, !report.fix);
    return html + element("h2", "Along the model") +
           captioned(heatChart(report),
                     "Magnitudes of each module's results. The stronger the blue, the more values. The ground is red "
                     "where the module's dtype overflows and violet where it flushes to zero. A triangle is an "
                     "overflow, and a cross other inf or NaN. Values in the red with neither were held in a wider "
                     "dtype, as many norms do it.") +
           captioned(errorChart(report), "Relative error. A bar is what a module adds by itself, and a dot what its "
                                         "results have from all causes. A cross is inf or NaN.") +
           modulesHtml(report, tree);
}

std::string trainingHtml(const TrainingReport& report)
{
    std::string html =
        element("h2", "Training: " + report.label()) +
        element("p", report.verdict(),
                report.worstSeverity() != Severity::Note ? severityName(report.worstSeverity()) : "good") +
        element("p", fmt::format("Ran {}. {}", report.runDescription(), report.outcome.advice.reason));
    for (const std::string& note : report.notes())
        html += element("p", note, "muted");
    return html + captioned(lossChart(report), "Loss, with the reference's dashed. A triangle is inf or NaN.") +
           findingsHtml(report.outcome.findings);
}

std::string evaluationHtml(const EvaluationReport& report)
{
    constexpr std::size_t kMostChanges = 200;
    const std::optional<Severity> severity = report.severity();
    std::string html = element("h2", "Quality") +
                       element("p", report.verdict(), severity ? severityName(*severity) : "good") +
                       htmlTable(report.table()) + element("p", fmt::format("Evaluated {}.", report.runDescription()));
    for (const std::string& note : report.notes())
        html += element("p", note, "muted");
    if (report.changed().empty())
        return html;
    html += element("h2", "Changed samples") +
            "<table class=\"prose\"><tr><th>Sample</th><th>Input</th><th>Reference</th><th>Plan</th></tr>\n";
    for (const ChangedSample& change :
         std::span(report.changed()).first(std::min(report.changed().size(), kMostChanges))) {
        const std::string start = element("span", change.shared, "muted");
        html += fmt::format("<tr><td>{0}</td><td>{1}</td><td>{2}<b>{3}</b></td><td>{2}<b>{4}</b></td></tr>\n",
                            change.shown.sample, htmlText(change.shown.input), start.substr(0, start.size() - 1),
                            htmlText(change.rest(change.reference)), htmlText(change.rest(change.plan)));
    }
    return html + "</table>\n" +
           element("p",
                   report.changed().size() > kMostChanges ? fmt::format("These are the first {}.", kMostChanges) : "");
}

/// Returns the verdict of all the plan's results, and a heading for the run's, unless the run's says it all.
std::string overallVerdictHtml(const HtmlReport& report, const RunReport& run)
{
    const Finding* trainingError = nullptr; // of the latest training run under the plan
    for (const TrainingReport& training : report.trainings) {
        if (training.plan.trainsLike(report.plan))
            trainingError = training.firstError();
    }
    const std::optional<PlanVerdict> verdict =
        PlanVerdict::of(report.plan, &run, report.evaluation ? &*report.evaluation : nullptr, trainingError);
    if (!verdict || verdict->basis == PlanVerdict::Basis::Run)
        return {};
    const std::optional<Severity> severity = severityOf(verdict->safety);
    return element("p", verdict->heading + ". " + verdict->text, severity ? severityName(*severity) : "good") +
           element("h2", "Forward passes");
}

} // namespace

std::string HtmlReport::page() const
{
    std::string body = (run ? overallVerdictHtml(*this, *run) + runHtml(*run, *tree) : "") +
                       (evaluation ? evaluationHtml(*evaluation) : "");
    for (const TrainingReport& training : trainings)
        body += trainingHtml(training);
    if (!body.empty() || comparison.size() <= 1)
        body += planHtml(*tree, plan);
    if (comparison.size() > 1)
        body += element("h2", "Plans side by side") + htmlTable(comparison);
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<style>{}</style></head><body>
{}{}{}</body></html>
)",
                       element("title", model + " – Halfwise"), kStyleSheet, element("h1", model),
                       element("div", "A precision report by Halfwise " HALFWISE_VERSION, "muted") +
                           element("div",
                                   std::string(kContents) + (evaluation && !evaluation->changed().empty()
                                                                 ? ", and it quotes the samples whose answer changed."
                                                                 : " and no samples."),
                                   "muted"),
                       body);
}

} // namespace halfwise
