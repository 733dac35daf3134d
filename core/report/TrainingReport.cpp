#include "core/report/TrainingReport.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

std::string_view culprit(Phase phase)
{
    constexpr std::array<std::string_view, 3> names{"the forward pass", "the backward pass", "the optimiser's update"};
    return names.at(static_cast<std::size_t>(phase));
}

std::optional<std::size_t> firstStep(const std::vector<StepSummary>& steps, bool (*fits)(const StepSummary&))
{
    const auto found = std::find_if(steps.begin(), steps.end(), fits);
    return found == steps.end() ? std::nullopt : std::optional<std::size_t>(found - steps.begin());
}

} // namespace

OrderedJson TrainingOutcome::toJson() const
{
    OrderedJson json{{"device", device},
                     {"findings", OrderedJson::array()},
                     {"breakdown", breakdown ? breakdown->toJson() : OrderedJson()},
                     {"recommended_loss_scale", advice.scale},
                     {"recommendation", advice.reason},
                     {"notes", notes},
                     {"modules", OrderedJson::array()}};
    for (const Finding& finding : findings)
        json["findings"].push_back(finding.toJson());
    for (const ModuleTotals& module : modules)
        json["modules"].push_back(
            {{"path", module.path},
             {"gradient_dtype", module.gradientDType ? OrderedJson(dtypeName(*module.gradientDType)) : OrderedJson()},
             {"gradient_abs_max", module.largestGradient},
             {"gradients_flushed", module.flushedShare},
             {"updates_lost", module.lostShare}});
    return json;
}

TrainingOutcome TrainingOutcome::fromJson(const Json& json)
{
    TrainingOutcome outcome{json.at("device")};
    for (const Json& finding : json.at("findings"))
        outcome.findings.push_back(Finding::fromJson(finding));
    if (!json.at("breakdown").is_null())
        outcome.breakdown = Finding::fromJson(json["breakdown"]);
    outcome.advice = {json.at("recommended_loss_scale").get<std::optional<double>>(), json.at("recommendation")};
    json.at("notes").get_to(outcome.notes);
    for (const Json& module : json.at("modules")) {
        const Json& dtype = module.at("gradient_dtype");
        outcome.modules.push_back({module.at("path"),
                                   dtype.is_null() ? std::nullopt : dtypeFromName(dtype.get<std::string>()),
                                   module.at("gradient_abs_max").get<std::optional<double>>(),
                                   module.at("gradients_flushed").get<std::optional<double>>(),
                                   module.at("updates_lost").get<std::optional<double>>()});
    }
    return outcome;
}

OrderedJson TrainingStep::toJson() const
{
    OrderedJson json{{"skipped", summary.skipped}};
    forEachCurve(summary, [&](const char* name, const auto& value) { json[name] = value; });
    json["detail"] = detail.toJson();
    json["outcome"] = outcome.toJson();
    return json;
}

TrainingStep TrainingStep::fromJson(const Json& json)
{
    TrainingStep step{{}, StepDetail::fromJson(json.at("detail")), TrainingOutcome::fromJson(json.at("outcome"))};
    step.summary.skipped = json.at("skipped");
    forEachCurve(step.summary, [&](const char* name, auto& value) {
        if (const std::optional<double> number = json.at(name).get<std::optional<double>>())
            value = *number;
    });
    return step;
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
    return firstStep(steps, [](const StepSummary& step) { return !std::isfinite(step.loss); });
}

const Finding* TrainingReport::gravest() const
{
    const auto found = std::min_element(outcome.findings.begin(), outcome.findings.end(),
                                        [](const Finding& a, const Finding& b) { return a.severity < b.severity; });
    return found == outcome.findings.end() || found->severity == Severity::Note ? nullptr : &*found;
}

Severity TrainingReport::gravity() const
{
    if (const Finding* finding = gravest())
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

std::string TrainingReport::circumstances() const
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
        const bool referenceFails =
            std::ranges::count(outcome.findings, FindingKind::ReferenceNonfinite, &Finding::kind) > 0;
        return fmt::format("{} The cause is {} of step {}, in {}.{}", effect, culprit(moment.phase), moment.step,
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
    if (const Finding* finding = gravest()) {
        std::string trouble = finding->gist();
        trouble[0] = static_cast<char>(std::toupper(trouble[0]));
        text += ' ' + trouble + '.';
    }
    return text;
}

OrderedJson TrainingReport::toJson() const
{
    OrderedJson json = options;
    json["autocast"] = plan.autocast ? OrderedJson(dtypeName(*plan.autocast)) : OrderedJson();
    json["complete"] = isComplete();
    const StepSummary blank;
    forEachCurve(blank, [&](const char* name, const auto& /*value*/) { json[name] = OrderedJson::array(); });
    for (const StepSummary& step : steps)
        forEachCurve(step, [&](const char* name, const auto& value) { json[name].push_back(value); });
    json["skipped_steps"] = skippedSteps();
    const std::optional<std::size_t> spoilt = firstNonFiniteLoss();
    json["first_nonfinite_step"] = spoilt ? OrderedJson(*spoilt) : OrderedJson();
    json.update(outcome.toJson());
    return json;
}

} // namespace halfwise
