#include "app/jobs/training/LiveTraining.h"

#include "app/process/ProbeLinks.h"
#include "app/protocol/Link.h"
#include "core/export/Snippet.h"
#include "core/watch/WatchAnalysis.h"

namespace halfwise {
namespace {

/// Has the analysis take the messages of one step, which come in hexadecimal.
void takeMessages(WatchAnalysis& analysis, const std::string& messages)
{
    std::string bytes = fromHex(messages);
    takeProbeMessages(bytes, [&](std::string_view message) { analysis.take(0, message); });
    if (analysis.history().summaries().empty())
        throw systemFailure("The probe has seen no training step.");
}

/// Returns the measurements of the latest step, in the order of `tree`'s modules.
StepDetail latestDetail(const WatchAnalysis& analysis, const ModuleTree& tree)
{
    const StepHistory::Rows& rows = analysis.history().rows();
    StepDetail detail = rows.empty() ? StepDetail() : rows.back()->detail;
    for (std::size_t index = 0; index < detail.forward.size(); ++index)
        detail.forward[index].path = analysis.models().tree().modules()[index].path;
    return arrangedFor(tree, std::move(detail));
}

/// Returns the totals in the order of `tree`'s modules.
std::vector<ModuleTotals> totalsFor(const ModuleTree& tree, const std::vector<ModuleTotals>& measured)
{
    std::vector<ModuleTotals> totals;
    for (const Module& module : tree.modules())
        totals.push_back({module.path});
    for (const ModuleTotals& module : measured) {
        if (const std::optional<std::size_t> index = tree.findModule(module.path))
            totals[*index] = module;
    }
    return totals;
}

} // namespace

void trainLiveModel(Engines& engines, const JobInput& input, const Model& model, const TrainOptions& options,
                    const Progress& progress, const StepListener& listener)
{
    // A forward pass in the engine finds the calls that PyTorch would refuse, with their replacements.
    RunOptions checking{.settings = options.settings, .fixes = false};
    checking.settings.reference.reset();
    const RunReport checked = engines.of(model).run(model, input.plan, checking, progress);
    std::vector<Finding> repairs = checked.findings;
    std::erase_if(repairs, [](const Finding& each) { return infoOf(each.kind).role != FindingKindInfo::Role::Repair; });
    for (Finding& repair : repairs) {
        repair.moment = Moment();
        repair.edits.clear();
    }

    const OptimizerSettings& optimizer = options.recipe.optimizer;
    OrderedJson job{{"type", "train"},
                    {"device", checked.device},
                    {"exact", options.settings.exact},
                    {"steps", options.recipe.steps},
                    {"accumulate", optimizer.accumulate},
                    {"code", pythonSnippet(*input.tree, CheckedPlan(input.plan, checked.repairs), optimizer)},
                    {"reference_code", nullptr}};
    if (options.settings.reference)
        job["reference_code"] = pythonSnippet(
            *input.tree, CheckedPlan(Plan::uniform(*options.settings.reference), std::vector<PlanRepair>(1)),
            optimizer);

    WatchAnalysis analysis(1);
    analysis.requireUpdate();
    WatchAnalysis reference(options.recipe.steps);
    analysis.addNote("The model has code that a capture does not hold, so its source has trained under the probe, as "
                     "in 'halfwise watch'.");
    engines.of(model).askLiveModel(model, job, progress, [&](const Json& part) {
        takeMessages(analysis, part.at("messages"));
        if (part.at("step") == options.recipe.steps - 1)
            analysis.finish(0, {});
        TrainingStep step{analysis.history().summaries().back(), latestDetail(analysis, *input.tree),
                          analysis.outcome()};
        if (part.contains("reference_messages")) {
            takeMessages(reference, part["reference_messages"]);
            step.summary.referenceLoss = reference.history().summaries().back().loss;
            step.summary.referenceGradientNorm = reference.history().summaries().back().gradientNorm;
        }
        step.outcome.program.reset();
        step.outcome.modules = totalsFor(*input.tree, step.outcome.modules);
        step.outcome.findings.insert(step.outcome.findings.begin(), repairs.begin(), repairs.end());
        listener(step);
    });
}

} // namespace halfwise
