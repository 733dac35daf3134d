#include "app/cli/PlannedJob.h"
#include "app/client/PlanFigures.h"
#include "app/client/Project.h"
#include "core/base/JsonFields.h"
#include "core/plan/Totals.h"

#include <sstream>

namespace halfwise {
namespace {

/// Without a tree it only checks what is named.
std::vector<NamedPlan> plansNamed(const std::string& word, const ModuleTree* tree)
{
    const std::filesystem::path path = word;
    if (word.ends_with(Project::kExtension)) {
        const Project project = Project::load(path);
        return project.plans.empty() ? std::vector<NamedPlan>{{path.stem(), project.plan}} : project.plans;
    }
    if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored) || path.has_extension())
        return {{path.stem(), Plan::load(path)}};
    Plan plan;
    std::istringstream names(word == "stored" ? "" : word);
    for (std::string name; std::getline(names, name, ',');) {
        const Preset preset = parsePreset(name);
        if (tree)
            applyPreset(preset, *tree, plan);
    }
    return {{word, plan}};
}

void printComparison(const std::vector<PlanFigures>& plans, bool asJson)
{
    if (asJson) {
        OrderedJson json;
        for (const PlanFigures& plan : plans)
            json["plans"].push_back(plan.toJson());
        fmt::print("{}\n", dumpJson(json, 2));
        return;
    }
    const HtmlReport::Table rows = PlanFigures::table(plans);
    Table table('l' + std::string(rows[0].size() - 1, 'r'), rows[0]);
    for (std::size_t index = 0; index < plans.size(); ++index)
        table.add(rows[index + 1], plans[index].run.value().errors > 0 ? Tone::Bad : Tone::Plain);
    table.print();
}

} // namespace

int compareCommand(const Arguments& arguments)
{
    for (const std::string& word : arguments.compared)
        plansNamed(word, nullptr);
    ProgressLine line;
    PlannedJob job(arguments, line.progress());
    if (arguments.measure)
        job.model.requireSource("--measure");
    std::vector<NamedPlan> plans;
    std::vector<PlanFigures> figures;
    for (const std::string& word : arguments.compared) {
        for (const NamedPlan& named : plansNamed(word, job.tree.get())) {
            plans.push_back(named);
            figures.push_back({named.name, sumOfAll(*job.tree, resolve(named.plan, *job.tree)).allBytes()});
        }
    }
    const RunOptions options = arguments.run.bare();
    for (std::size_t index = 0; index < plans.size(); ++index) {
        const Plan& plan = plans[index].plan;
        const RunReport report = job.runner.run(job.model, plan, options, line.progress());
        figures[index].take(report);
        if (arguments.measure)
            figures[index].take(measureGains(job.runner, job.model, *job.tree, CheckedPlan(plan, report.repairs),
                                             {options.device}, line.progress()));
    }
    line.clear();

    HtmlReport report{arguments.model.source, job.tree};
    report.comparison = PlanFigures::table(figures);
    saveReports(arguments, report);
    printComparison(figures, arguments.style.json);
    return 0;
}

} // namespace halfwise
