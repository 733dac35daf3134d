#include "core/report/TrainingReport.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/format.h>

#include <algorithm>

namespace halfwise {
namespace {

std::string_view phaseLabel(Phase phase)
{
    constexpr std::array<std::string_view, 3> names{"the forward pass", "the backward pass", "the optimiser's update"};
    return names.at(static_cast<std::size_t>(phase));
}

std::string breakdownSentences(const TrainingReport& report, const Finding& cause)
{
    const Moment moment = cause.moment.value_or(Moment());
    const std::optional<WatchedProgram>& program = report.outcome.program;
    std::optional<std::size_t> step = report.firstNonFiniteLoss();
    if (program && step > moment.step + 1) // a program that has gone on may have met another cause
        step.reset();
    const std::string effect = step      ? fmt::format("The loss is {} at step {}.",
                                                  std::isnan(report.summaryAt(*step).loss) ? "NaN" : "infinite", *step)
                               : program ? program->effect
                                         : "The weights hold inf or NaN, though the loss is finite so far.";
    const std::string rank = program && program->ranks > 1 ? fmt::format(" on rank {}", cause.rank.value_or(0)) : "";
    if (cause.op == "input")
        return fmt::format("{} The cause is the batch of step {}{}.", effect, moment.step, rank);
    const bool referenceFails =
        firstWithRole(report.outcome.findings, FindingKindInfo::Role::ReferenceFails) != nullptr;
    return fmt::format("{} The cause is {} of step {}{}, in {}.{}", effect, phaseLabel(moment.phase), moment.step, rank,
                       moduleLabel(cause.module), referenceFails ? " The reference fails too." : "");
}

std::string sentenceForNoStep(const TrainingReport& report)
{
    const std::optional<WatchedProgram>& program = report.outcome.program;
    if (!program || program->ranks > 0 || !program->failure.empty())
        return "No step has run.";
    return program->isRunning
               ? "The program has not called a model yet."
               : "Nothing was watched: the program called no torch.nn.Module with parameters, or its Python "
                 "did not see Halfwise's environment, as under -I, -E, ssh or a container.";
}

std::string progressSentences(const TrainingReport& report)
{
    const std::vector<StepSummary>& steps = report.steps;
    const auto first = std::ranges::find(steps, true, &StepSummary::hasLoss);
    const auto last = std::ranges::find(steps.rbegin(), steps.rend(), true, &StepSummary::hasLoss);
    const Finding* finding = report.worstFinding();
    std::string text;
    if (first == steps.end())
        text = fmt::format("The program made {} of a model{}.", formatCount(report.stepCount(), "call", "calls"),
                           finding ? "" : ", with no harmful inf or NaN");
    else
        text =
            fmt::format("The loss went from {} to {}{}.", formatNumber(first->loss, 4), formatNumber(last->loss, 4),
                        last->referenceLoss ? ", and the reference's to " + formatNumber(*last->referenceLoss, 4) : "");
    const std::size_t skipped =
        report.outcome.program ? report.outcome.program->skippedSteps : report.skippedSteps().size();
    if (skipped > 0)
        text += skipped == report.stepCount()
                    ? " Every step was skipped, so nothing was trained."
                    : fmt::format(" {} skipped.", formatCount(skipped, "step was", "steps were"));
    if (finding) {
        std::string trouble = finding->gist();
        trouble[0] = static_cast<char>(std::toupper(trouble[0]));
        text += ' ' + trouble + '.';
    }
    return text;
}

} // namespace

void to_json(OrderedJson& json, const StepSummary& value)
{
    json = {{"step", value.step}, {"skipped", value.skipped}};
    forEachCurve(value, [&](const char* name, const auto& point) { json[name] = point; });
}

void from_json(const Json& json, StepSummary& value)
{
    value.step = json.at("step");
    value.skipped = json.at("skipped");
    forEachCurve(value, [&](const char* name, auto& point) { json.at(name).get_to(point); });
}

HALFWISE_JSON(ModuleTotals, ("path", path), ("gradient_dtype", gradientDType), ("gradient_abs_max", largestGradient),
              ("gradients_flushed", flushedShare), ("updates_lost", lostShare))
HALFWISE_JSON(WatchedProgram, ("running", isRunning), ("watcher", watcher), ("exit_status", exitStatus),
              ("signal", signal, NullIfEmpty), ("skipped_steps", skippedSteps), ("ranks", ranks), ("every", every),
              ("effect", effect, NullIfEmpty), ("snapshot", snapshot, NullIfEmpty),
              ("probe_failure", failure, NullIfEmpty))
HALFWISE_JSON(TrainingOutcome, ("device", device), ("findings", findings), ("breakdown", breakdown),
              ("recommended_loss_scale", advice.scale), ("recommendation", advice.reason), ("notes", notes),
              ("modules", modules), ("program", program, OmittedIfEmpty))
HALFWISE_JSON(TrainingStep, (kInline, summary), ("detail", detail), ("outcome", outcome))

void to_json(OrderedJson& json, const TrainingReport& value)
{
    json = value.options;
    json.update({{"autocast", value.plan.autocast}, {"complete", value.isComplete()}});
    const StepSummary blank;
    forEachCurve(blank, [&](const char* name, const auto& /*point*/) { json[name] = OrderedJson::array(); });
    for (const StepSummary& step : value.steps) {
        forEachCurve(step, [&](const char* name, const auto& point) { json[name].emplace_back(point); });
        if (!step.hasLoss)
            json["loss"].back() = json["gradient_norm"].back() = nullptr;
        if (value.steps.size() < value.stepCount())
            json["step_numbers"].push_back(step.step);
    }
    json["skipped_steps"] = value.skippedSteps();
    json["first_nonfinite_step"] = value.firstNonFiniteLoss();
    json.update(OrderedJson(value.outcome));
    for (const char* key : {"exit_status", "snapshot"}) {
        if (value.outcome.program)
            json[key] = OrderedJson(json["program"][key]);
    }
}

const StepSummary& TrainingReport::summaryAt(std::size_t step) const
{
    const auto after = std::ranges::upper_bound(steps, step, {}, &StepSummary::step);
    return after == steps.begin() ? steps.at(0) : *std::prev(after);
}

bool TrainingReport::isComplete() const
{
    return outcome.program ? outcome.program->exitStatus == 0 : steps.size() >= options.recipe.steps;
}

std::vector<std::size_t> TrainingReport::skippedSteps() const
{
    std::vector<std::size_t> skipped;
    for (const StepSummary& step : steps) {
        if (step.skipped)
            skipped.push_back(step.step);
    }
    return skipped;
}

std::optional<std::size_t> TrainingReport::firstNonFiniteLoss() const
{
    const auto found = std::ranges::find_if(steps, [](const StepSummary& step) { return !std::isfinite(step.loss); });
    return found == steps.end() ? std::nullopt : std::optional(found->step);
}

const Finding* TrainingReport::worstFinding() const
{
    const auto found = std::min_element(outcome.findings.begin(), outcome.findings.end(),
                                        [](const Finding& a, const Finding& b) { return a.severity < b.severity; });
    return found == outcome.findings.end() || found->severity == Severity::Note ? nullptr : &*found;
}

Severity TrainingReport::worstSeverity() const
{
    if (const Finding* finding = worstFinding())
        return finding->severity;
    const bool isUnwatched =
        outcome.program && (!outcome.program->failure.empty() || (steps.empty() && !outcome.program->isRunning));
    const bool areAllSkipped = !steps.empty() && skippedSteps().size() == steps.size();
    return areAllSkipped || isUnwatched || hasProgramFailed() ? Severity::Warning : Severity::Note;
}

std::string TrainingReport::label() const
{
    const Recipe& recipe = options.recipe;
    const LossScale::Kind scaling = recipe.lossScale.kind;
    return fmt::format("{}{}{}", plan.label(), recipe.masterWeights ? ", master weights" : "",
                       scaling == LossScale::Kind::None      ? ""
                       : scaling == LossScale::Kind::Dynamic ? ", dynamic scale"
                                                             : ", scale " + recipe.lossScale.text());
}

std::string TrainingReport::runDescription() const
{
    const Recipe& recipe = options.recipe;
    const OptimizerSettings& optimizer = recipe.optimizer;
    if (const auto& program = outcome.program)
        return fmt::format(
            "{}{}{}{}{}", formatCount(stepCount(), "step", "steps"),
            optimizer.ownClass.empty() ? "" : " of " + optimizer.ownClass,
            outcome.device.empty() ? "" : " on " + outcome.device,
            program->ranks > 1 ? fmt::format(", in {} ranks", program->ranks) : "",
            program->every > 1 ? fmt::format(", with the operators of one step in {} watched", program->every) : "");
    const std::string changes = optimizer.changes();
    return fmt::format("{}{} of {} at a learning rate of {}{}{}",
                       isComplete() ? "" : formatCount(steps.size()) + " of ",
                       formatCount(recipe.steps, "step", "steps"), optimizer.name(),
                       formatNumber(optimizer.learningRate, 6), changes.empty() ? "" : " (" + changes + ')',
                       describeSetting(plan.autocast, outcome.device, options.settings.exact));
}

std::string TrainingReport::verdict() const
{
    std::string text = outcome.breakdown ? breakdownSentences(*this, *outcome.breakdown)
                       : steps.empty()   ? sentenceForNoStep(*this)
                                         : progressSentences(*this);
    if (!outcome.program)
        return text;
    const WatchedProgram& program = *outcome.program;
    if (!program.failure.empty())
        text += " The probe failed, and the program ran on unwatched: " + program.failure;
    if (outcome.breakdown || !hasProgramFailed())
        return text;
    if (std::ranges::count(outcome.notes, kStoppedOnFaultNote) > 0)
        return text + " Halfwise stopped the program there.";
    return text + (!program.signal.empty() ? fmt::format(" The program was killed ({}).", program.signal)
                   : program.exitStatus    ? fmt::format(" The program failed with status {}.", *program.exitStatus)
                                           : " The record ends here, since Halfwise was killed.");
}

} // namespace halfwise
