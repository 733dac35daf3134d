#include "app/cli/PreparedJob.h"

#include "app/jobs/LowBitJobs.h"
#include "app/jobs/OpenJob.h"
#include "core/base/AtomicFile.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/export/EmbeddedPlan.h"
#include "core/report/Sheets.h"

namespace halfwise {
namespace {

/// A loader prefers these names to an index, so a new file would hide the weights as surely as replacing them.
bool wouldPassForWeights(const std::filesystem::path& path)
{
    const std::filesystem::path name = path.filename();
    return (name == "model.safetensors" || name == "pytorch_model.bin" ||
            name == "diffusion_pytorch_model.safetensors") &&
           !modelConfigIn(std::filesystem::absolute(path).parent_path()).empty();
}

} // namespace

void checkOutputPaths(const Arguments& arguments, InputFiles inputs)
{
    inputs.add(arguments.model);
    inputs.add(arguments.runnableModel());
    for (const std::string& plan : arguments.compared)
        inputs.add(plan);
    for (const std::string& metric : arguments.goal.measure.metrics) {
        if (const std::size_t colon = metric.rfind(".py:"); colon != std::string::npos)
            inputs.add(metric.substr(0, colon + 3));
    }
    std::map<std::filesystem::path, std::string_view> writers;
    for (const auto& [option, path] : {std::pair<std::string_view, std::string>{"-o", arguments.output},
                                       {"--record", arguments.record},
                                       {"--report", arguments.htmlReport},
                                       {"--csv", arguments.csv},
                                       {"--save-outputs", arguments.run.saveOutputs},
                                       {"--save-plan", arguments.savePlan}}) {
        if (path.empty())
            continue;
        InputFiles read = inputs;
        if ((option != "--save-plan" && option != "-o") ||
            !isPlainPlan(arguments.planFile)) // a plan may replace a plan
            read.add(arguments.planFile);
        read.checkOutput(option, path);
        if (wouldPassForWeights(path))
            throw badInput("{} would write over the model in its folder, whose loader takes {} for the weights. Name "
                           "another file.",
                           option, path);
        if (option == "--record")
            Record::checkDestination(path);
        const auto [first, isNew] =
            writers.emplace(std::filesystem::weakly_canonical(std::filesystem::absolute(path)), option);
        if (!isNew)
            throw badInput("{} and {} would both write {}. Name a file for each.", first->second, option, path);
    }
}

void saveReports(const Arguments& arguments, const HtmlReport& report)
{
    if (!arguments.htmlReport.empty())
        saveHtmlReport(report, arguments.htmlReport);
    if (!arguments.csv.empty() && !report.evaluation) // an evaluation writes its rows as they come
        saveText(arguments.csv, (report.run ? moduleSheet(*report.run) : stepSheet({&report.trainings.at(0)})).csv());
}

PreparedJob::PreparedJob(const Arguments& arguments, const Progress& progress)
{
    arguments.plan(); // refuses a damaged plan before the capture
    arguments.goal.measure.check();
    checkOutputPaths(arguments);
    const OpenModel opened = engines.at(arguments.engine).open(arguments.model, arguments.planFile.empty(), progress);
    const Model& model = opened.model;
    InputFiles inputs;
    inputs.add(model, opened.tree->checkpoint());
    checkOutputPaths(arguments, inputs);

    notes = opened.notes;
    if (model.server)
        notes.push_back(fmt::format("The model is {} on {}.", model.source ? model.source->source : model.file.string(),
                                    model.server->host));
    if (opened.carried != Plan())
        notes.emplace_back(opened.tree->checkpoint().snapshotPlan.empty()
                               ? "The plan begins with the one that the model was exported with."
                               : "The plan begins with the one under which the program made this call.");

    input = {model, opened.tree, arguments.plan(opened.tree.get(), opened.carried)};
    settings = settingsFor(opened.model, arguments.run.settings);
    resolve(input.plan, *input.tree);
    if (!arguments.style.operations.empty())
        resolve({{{arguments.style.operations, DType::Fp32}}}, *input.tree);
}

void PreparedJob::calibrate(const Progress& progress)
{
    input.plan = calibratedPlan(engines, input, settings, progress);
    input.plan.codes.clear(); // the plan goes into reports, and each job finds the codes in the cache
    if (input.plan.needsCalibration() && input.plan.calibration)
        notes.push_back(fmt::format("GPTQ was calibrated on {}.", input.plan.calibration->label()));
}

} // namespace halfwise
