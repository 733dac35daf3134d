#include "app/jobs/training/TrainJob.h"

#include "app/jobs/LowBitJobs.h"
#include "app/jobs/OpenJob.h"
#include "app/jobs/training/LiveTraining.h"
#include "core/base/Text.h"
#include "core/report/record/RecordedModel.h"

namespace halfwise {
namespace {

/// Returns the model as captured in training mode. If that takes another capture, `kept` holds it.
const Model& modelForTraining(Engines& engines, const JobInput& input, std::optional<Model>& kept,
                              const Progress& progress)
{
    if (!input.model.source || input.model.source->train)
        return input.model;
    if (kept && (!kept->hasWeightsHere() || std::filesystem::exists(kept->file)))
        return *kept;
    const OpenModel opened = captureAgain(engines, input.model, true, progress);
    if (!haveSameModules(*opened.tree, *input.tree))
        throw badInput(
            "The source no longer gives the modules that the window shows. Save the plan, and open it again.");
    return kept.emplace(opened.model);
}

} // namespace

TrainResult trainJob(Engines& engines, const JobInput& input, const TrainRequest& request, const Progress& progress,
                     const std::function<void(const TrainingStep&)>& onStep)
{
    refuseFormats(input.plan, "Training");
    request.options.recipe.optimizer.check();
    Engine& engine = input.engineIn(engines);
    const Model& model = modelForTraining(engines, input, *request.trainingCapture, progress);
    const TrainOptions options{request.options.settings, request.options.recipe.under(input.plan)};
    if (request.record)
        request.record->startTraining(options);

    TrainingReport report{input.plan, options};
    std::exception_ptr interruption;
    const StepListener listener = [&](TrainingStep& step) {
        step.outcome.notes.insert(step.outcome.notes.end(), request.notes.begin(), request.notes.end());
        report.steps.push_back(step.summary);
        report.outcome = step.outcome;
        if (request.record)
            request.record->append(step);
        if (onStep)
            onStep(step);
        if (progress.listener)
            progress.listener(static_cast<double>(report.steps.size()) / static_cast<double>(options.recipe.steps),
                              fmt::format("Trained {} of {} steps, loss {}", formatCount(report.steps.size()),
                                          formatCount(options.recipe.steps), formatNumber(step.summary.loss, 4)));
    };
    try {
        if (!engine.train(model, input.plan, options, progress, listener))
            trainLiveModel(engines, input, model, options, progress, listener);
    } catch (const Error&) {
        if (report.steps.empty())
            throw;
        interruption = std::current_exception();
    }
    return {{{input.plan, options.settings, report.outcome.device, true}, std::move(report)}, interruption};
}

} // namespace halfwise
