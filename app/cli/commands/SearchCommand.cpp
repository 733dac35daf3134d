#include "app/cli/PreparedJob.h"
#include "app/jobs/SearchJob.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/export/EmbeddedPlan.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kWideModulesShown = 12;
constexpr std::size_t kRulesShown = 8;

void printTried(const SearchReport& report)
{
    const std::vector<MetricResult> metrics = report.chosen().evaluation.value_or(EvaluationReport()).metrics();
    const bool showsDivergence = report.options.goal.budget && OutputMetrics::over(report.chosen().batches).divergence;
    std::vector<std::string> heading{"Plans tried", "Size", showsDivergence ? "KL" : "Error"};
    for (const MetricResult& metric : metrics)
        heading.push_back(metric.name());
    Table table("lrr" + std::string(metrics.size(), 'r') + 'l', heading);
    for (std::size_t index = 0; index < report.tried.size(); ++index) {
        const Candidate& candidate = report.tried[index];
        std::vector row{candidate.label(), formatBytes(candidate.bytes),
                        showsDivergence ? formatNumber(candidate.harm(), 2) : errorText(candidate.error())};
        for (const MetricResult& metric : candidate.evaluation.value_or(EvaluationReport()).metrics())
            row.push_back(metric.format(metric.plan));
        row.resize(heading.size());
        row.emplace_back(index != report.best ? "" : report.met ? "chosen" : "best");
        table.add(row);
    }
    table.print();
}

void printFormats(const Candidate& plan)
{
    if (plan.formats.empty())
        return;
    Table table("lr", {"Format", "Size"});
    std::uint64_t rest = plan.bytes;
    for (const auto& [name, bytes] : plan.formats) {
        table.add({name, formatBytes(bytes)});
        rest -= std::min(bytes, rest);
    }
    table.add({"All else", formatBytes(rest)});
    fmt::print("\n");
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
    if (report.chosen().batches.empty()) {
        for (const std::string& note : report.notes)
            printLines(stdout, "Note: " + note);
        return printLines(stdout, report.verdict(), Tone::Bad);
    }
    printTried(report);
    printFormats(report.chosen());
    printWide(report.chosen(), arguments.style.all);
    fmt::print("\nRules:\n");
    const std::vector<Rule>& rules = report.chosen().rules;
    const bool listsAll = arguments.style.all || !report.options.goal.budget || arguments.output.empty();
    const std::size_t shown = listsAll ? rules.size() : std::min(rules.size(), kRulesShown);
    for (const Rule& rule : std::span(rules).first(shown))
        printLines(stdout, "  " + printable(asOptions({rule})));
    if (shown < rules.size())
        fmt::print("  and {} more; --all lists every one.\n", rules.size() - shown);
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
    for (const std::string& text : arguments.rules) {
        const Rule rule = Rule::parse(text);
        if (arguments.budget && rule.precision.dtype())
            throw badInput("'{}' gives a dtype, and a search within a budget has one for the whole model. Choose that "
                           "with --target, and leave layers unquantised with --pin MATCH.",
                           text);
        arguments.pins.push_back(rule.match);
    }
    return arguments;
}

SearchGoal goalOf(const Arguments& arguments)
{
    SearchGoal goal = arguments.goal;
    goal.target = arguments.target.value_or(goal.target);
    if (arguments.budget) {
        goal.maxBytes = arguments.budget;
        goal.budget = {arguments.formats, arguments.target};
    }
    return goal;
}

} // namespace

int searchCommand(const Arguments& arguments)
{
    SearchOptions options = SearchOptions::of(arguments.run.settings, goalOf(arguments));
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
