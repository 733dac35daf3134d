#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/client/Runner.h"
#include "core/base/Text.h"
#include "core/graph/Graph.h"
#include "core/plan/Resolution.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kModulesShown = 12;

std::string cell(std::optional<double> value)
{
    return value ? formatNumber(*value) : "";
}

std::string cell(std::uint64_t count)
{
    return count > 0 ? formatCount(count) : "";
}

/// In the order of execution: every module, or those that overflow and then those that come closest to it.
void printModules(const RunReport& report, bool all)
{
    std::vector<const ModuleReport*> modules;
    for (const ModuleReport& module : report.modules) {
        if (module.order)
            modules.push_back(&module);
    }
    const std::size_t measured = modules.size();
    const auto urgency = [](const ModuleReport* module) {
        return std::pair(module->overflow > 0, module->absMax.value_or(0) / limitsOf(module->dtype).largest);
    };
    std::stable_sort(modules.begin(), modules.end(), [&](auto a, auto b) { return urgency(a) > urgency(b); });
    modules.resize(all ? measured : std::min(measured, kModulesShown));
    std::sort(modules.begin(), modules.end(), [](auto a, auto b) { return a->order < b->order; });

    Table table("lllrrrr", {"Module", "Class", "Dtype", "Largest", "Overflow", "Underflow", "Error"});
    for (const ModuleReport* module : modules)
        table.add({moduleLabel(module->path), module->type, std::string(dtypeName(module->dtype)), cell(module->absMax),
                   cell(module->overflow), cell(module->underflow), cell(module->error)});
    table.print();
    if (modules.size() < measured)
        fmt::print("These {} of {} modules come closest to their dtype's limit; --all lists every one.\n",
                   modules.size(), measured);
}

void printFinding(std::string_view label, const Finding& finding)
{
    printLines(stdout,
               fmt::format("\n{}: {} in {}, {}\n  {}", label, finding.kind, printable(moduleLabel(finding.module)),
                           formatCount(finding.count, "value", "values"), printable(finding.message)));
    if (!finding.source.empty())
        printLines(stdout, "  at " + printable(finding.source));
    if (!finding.fix.empty())
        printLines(stdout, "  fix: " + printable(asOptions(finding.fix)));
}

void printReport(const RunReport& report, bool allModules)
{
    printModules(report, allModules);
    for (const Finding& finding : report.findings)
        printFinding(severityName(finding.severity), finding);
    for (const Prediction& prediction : report.forecast.value_or(std::vector<Prediction>()))
        printFinding(fmt::format("forecast for {}", dtypeName(prediction.dtype)), prediction.finding);
    fmt::print("\n");
    if (report.forecast)
        fmt::print("{}\n", report.outlook());
    if (report.fix)
        fmt::print("{}\n", report.fix->outcome());
    for (const std::string& note : report.notes)
        printLines(stdout, "Note: " + note);
    fmt::print("Ran {}.\n", report.circumstances());
    printLines(stdout, report.verification.sentence());
    if (const auto loss = report.loss()) {
        const auto reference = report.referenceLoss();
        fmt::print("Loss {}{}.\n", formatNumber(*loss, 5),
                   reference ? ", reference " + formatNumber(*reference, 5) : "");
    }
    if (!report.passSeconds.empty())
        fmt::print("The fastest timed pass took {} s.\n",
                   formatNumber(*std::min_element(report.passSeconds.begin(), report.passSeconds.end())));
    printLines(stdout, report.verdict());
}

} // namespace

int runCommand(const Arguments& arguments)
{
    arguments.plan(); // a damaged one is refused before the capture
    ProgressLine line;
    const Model model = locateModel(arguments.runnableModel(), line.progress());
    const ModuleTree tree(openRunnable(model.file));
    std::vector<std::string> notes;
    const Plan carried = arguments.planFile.empty() ? planCarriedBy(arguments.model, tree, notes) : Plan();
    if (carried != Plan())
        notes.emplace_back("The plan begins with the one that the model was exported with.");
    const Plan plan = arguments.plan(carried);
    // Resolving here refuses a mistyped rule before the engine has loaded anything.
    Plan saved = withSavedTensors(plan, tree);

    Runner runner;
    RunReport report = arguments.verify ? runner.runVerified(model, tree, plan, arguments.run, line.progress())
                                        : runner.run(model, plan, arguments.run, line.progress());
    line.clear();

    report.notes.insert(report.notes.end(), notes.begin(), notes.end());
    saved.repairs = report.repairs;
    if (!arguments.savePlan.empty())
        saved.save(arguments.savePlan);
    if (arguments.json)
        fmt::print("{}\n", dumpJson(report.toJson(), 2));
    else
        printReport(report, arguments.allModules);
    return report.firstError() ? static_cast<int>(Error::Kind::Unsafe) : 0;
}

} // namespace halfwise
