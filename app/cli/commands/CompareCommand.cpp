#include "app/cli/PreparedJob.h"
#include "app/jobs/CompareJob.h"
#include "core/base/JsonFields.h"

#include <sstream>

namespace halfwise {
namespace {

/// Returns the plans of a project, a plan file or a list of presets. Without a tree, presets are only checked.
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
    PreparedJob job(arguments, line.progress());
    if (arguments.measure)
        job.input.model.requireSource("--measure");
    CompareRequest request{.settings = job.settings, .benchmarks = arguments.measure};
    const bool hasData = !arguments.model.data.empty() && arguments.run.settings.reference;
    if (!arguments.skipsMetrics && (hasData || arguments.goal.measure != Measure()))
        request.measure = arguments.goal.measure;
    bool isCalibratedHere = false;
    for (const std::string& word : arguments.compared) {
        for (NamedPlan& named : plansNamed(word, job.input.tree.get())) {
            if (arguments.rounding) {
                named.plan.rounding = *arguments.rounding;
                named.plan.calibration.reset();
            }
            isCalibratedHere = isCalibratedHere || (named.plan.needsCalibration() && !named.plan.calibration);
            request.plans.push_back(PlanFigures::of(named, *job.input.tree));
        }
    }
    const std::vector<PlanFigures> figures = compareJob(job.engines, job.input, request, line.progress());
    line.clear();

    HtmlReport report{arguments.model.source, job.input.tree};
    report.comparison = PlanFigures::table(figures);
    saveReports(arguments, report);
    printComparison(figures, arguments.style.json);
    if (isCalibratedHere && !arguments.model.data.empty())
        printLines(stderr, "Note: GPTQ was calibrated on samples of this data, so expect more harm on other data.");
    return 0;
}

} // namespace halfwise
