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

} // namespace

void to_json(OrderedJson& json, const StepSummary& value)
{
    json = {{"skipped", value.skipped}};
    forEachCurve(value, [&](const char* name, const auto& point) { json[name] = point; });
}

void from_json(const Json& json, StepSummary& value)
{
    value.skipped = json.at("skipped");
    forEachCurve(value, [&](const char* name, auto& point) { json.at(name).get_to(point); });
}

HALFWISE_JSON(ModuleTotals, ("path", path), ("gradient_dtype", gradientDType), ("gradient_abs_max", largestGradient),
              ("gradients_flushed", flushedShare), ("updates_lost", lostShare))
HALFWISE_JSON(TrainingOutcome, ("device", device), ("findings", findings), ("breakdown", breakdown),
              ("recommended_loss_scale", advice.scale), ("recommendation", advice.reason), ("notes", notes),
              ("modules", modules))
HALFWISE_JSON(TrainingStep, (kInline, summary), ("detail", detail), ("outcome", outcome))

void to_json(OrderedJson& json, const TrainingReport& value)
{
    json = value.options;
    json.update({{"autocast", value.plan.autocast}, {"complete", value.isComplete()}});
    const StepSummary blank;
    forEachCurve(blank, [&](const char* name, const auto& /*point*/) { json[name] = OrderedJson::array(); });
    for (const StepSummary& step : value.steps)
        forEachCurve(step, [&](const char* name, const auto& point) { json[name].emplace_back(point); });
    json["skipped_steps"] = value.skippedSteps();
    json["first_nonfinite_step"] = value.firstNonFiniteLoss();
    json.update(OrderedJson(value.outcome));
}

std::vector<std::size_t> TrainingReport::skippedSteps() const
{
    std::vector<std::size_t> skipped;
    for (std::size_t step = 0; step < steps.size(); ++step) {
        if (steps[step].skipped)
            skipped.push_back(step);
    }
    return skipped;
}

std::optional<std::size_t> TrainingReport::firstNonFiniteLoss() const
{
    const auto found = std::ranges::find_if(steps, [](const StepSummary& step) { return !std::isfinite(step.loss); });
    return found == steps.end() ? std::nullopt : std::optional<std::size_t>(found - steps.begin());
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
    return !steps.empty() && skippedSteps().size() == steps.size() ? Severity::Warning : Severity::Note;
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
    return fmt::format("{}{} of {} at a learning rate of {}{}", isComplete() ? "" : formatCount(steps.size()) + " of ",
                       formatCount(recipe.steps, "step", "steps"), optimizerName(recipe.optimizer),
                       formatNumber(recipe.learningRate, 6),
                       describeSetting(plan.autocast, outcome.device, options.settings.exact));
}

std::string TrainingReport::verdict() const
{
    if (steps.empty())
        return "No step has run.";
    if (const auto& cause = outcome.breakdown) {
        const Moment moment = cause->moment.value_or(Moment());
        const std::optional<std::size_t> step = firstNonFiniteLoss();
        const std::string effect =
            step ? fmt::format("The loss is {} at step {}.", std::isnan(steps[*step].loss) ? "NaN" : "infinite", *step)
                 : "The weights hold inf or NaN, though the loss is finite so far.";
        const bool referenceFails = firstWithRole(outcome.findings, FindingKindInfo::Role::ReferenceFails) != nullptr;
        return fmt::format("{} The cause is {} of step {}, in {}.{}", effect, phaseLabel(moment.phase), moment.step,
                           moduleLabel(cause->module), referenceFails ? " The reference fails too." : "");
    }

    const std::size_t skipped = skippedSteps().size();
    const StepSummary& last = steps.back();
    std::string text =
        fmt::format("The loss went from {} to {}", formatNumber(steps[0].loss, 4), formatNumber(last.loss, 4));
    text +=
        last.referenceLoss ? fmt::format(", and the reference's to {}.", formatNumber(*last.referenceLoss, 4)) : ".";
    if (skipped > 0)
        text += skipped == steps.size() ? " Every step was skipped, so nothing was trained."
                                        : fmt::format(" {} skipped.", formatCount(skipped, "step was", "steps were"));
    if (const Finding* finding = worstFinding()) {
        std::string trouble = finding->gist();
        trouble[0] = static_cast<char>(std::toupper(trouble[0]));
        text += ' ' + trouble + '.';
    }
    return text;
}

} // namespace halfwise
