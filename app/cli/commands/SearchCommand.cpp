#include "app/cli/PreparedJob.h"
#include "app/jobs/SearchJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/export/EmbeddedPlan.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kWideModulesShown = 12;

void printTried(const SearchReport& report)
{
    const std::vector<MetricResult> metrics = report.chosen().evaluation.value_or(EvaluationReport()).metrics();
    std::vector<std::string> heading{"Plans tried", "Size", "Error"};
    for (const MetricResult& metric : metrics)
        heading.push_back(metric.name());
    Table table("lrr" + std::string(metrics.size(), 'r') + 'l', heading);
    for (std::size_t index = 0; index < report.tried.size(); ++index) {
        const Candidate& candidate = report.tried[index];
        std::vector row{candidate.label(), formatBytes(candidate.bytes), formatNumber(candidate.error())};
        for (const MetricResult& metric : candidate.evaluation.value_or(EvaluationReport()).metrics())
            row.push_back(metric.format(metric.plan));
        row.resize(heading.size());
        row.emplace_back(index != report.best ? "" : report.met ? "chosen" : "best");
        table.add(row);
    }
    table.print();
}

/// Prints the modules that the plan keeps in a wider dtype, in tree order: all of them, or the largest.
void printWide(const Candidate& plan, bool all)
{
    std::vector<const WideModule*> modules;
    for (const WideModule& module : plan.wide)
        modules.push_back(&module);
    std::stable_sort(modules.begin(), modules.end(), [](auto a, auto b) { return a->bytes > b->bytes; });
    modules.resize(all ? modules.size() : std::min(modules.size(), kWideModulesShown));
    std::sort(modules.begin(), modules.end());
    if (modules.empty())
        return;

    Table table("lrl", {"Wide module", "Own size", "Reason"});
    for (const WideModule* module : modules)
        table.add({moduleLabel(module->path), module->bytes > 0 ? formatBytes(module->bytes) : "", module->reason});
    fmt::print("\n");
    table.print();
    if (modules.size() < plan.wide.size())
        fmt::print("These {} of {} wide modules weigh the most; --all lists every one.\n", modules.size(),
                   plan.wide.size());
}

void printSearch(const SearchReport& report, const Arguments& arguments)
{
    printTried(report);
    printWide(report.chosen(), arguments.style.all);
    fmt::print("\nRules:\n");
    for (const Rule& rule : report.chosen().rules)
        printLines(stdout, "  " + printable(asOptions({rule})));
    fmt::print("\n");
    for (const std::string& note : report.notes)
        printLines(stdout, "Note: " + note);
    fmt::print("Searched{}.\n", describeSetting({}, report.options.settings.device, report.options.settings.exact));
    for (const std::string& line : report.evidence(report.chosen()))
        printLines(stdout, line);
    printLines(stdout, report.verification.sentence());
    printLines(stdout, report.verdict(), report.met ? Tone::Good : Tone::Bad);
    if (!arguments.output.empty())
        printLines(stdout, report.met ? "Wrote " + arguments.output + '.' : arguments.output + " was not written.");
}

/// Returns the arguments with a pin for each rule of --set, and a rule for each --pin that gives a dtype.
Arguments withPins(Arguments arguments)
{
    for (const std::string& pin : std::exchange(arguments.pins, {})) {
        if (pin.find('=') != std::string::npos)
            arguments.rules.push_back(pin);
        else
            arguments.pins.emplace_back(trimmed(pin));
    }
    for (const std::string& rule : arguments.rules)
        arguments.pins.push_back(Rule::parse(rule).match);
    return arguments;
}

} // namespace

int searchCommand(const Arguments& arguments)
{
    SearchOptions options = SearchOptions::of(arguments.run.settings, arguments.goal);
    ProgressLine line;
    PreparedJob job(withPins(arguments), line.progress());
    options.settings.exact = job.settings.exact;
    if (arguments.verify)
        job.input.model.requireSource("Verifying");
    const SearchReport report = searchJob(job.engines, job.input, options, line.progress()).report;
    line.clear();

    if (report.met && !arguments.output.empty())
        savePlan(report.chosen().planAfter(job.input.plan), *job.input.tree, arguments.output);
    if (arguments.style.json)
        fmt::print("{}\n", dumpJson(OrderedJson(report), 2));
    else
        printSearch(report, arguments);
    return report.met ? 0 : static_cast<int>(Error::Kind::Unsafe);
}

} // namespace halfwise
