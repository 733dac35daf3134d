#include "core/analysis/Dataflow.h"
#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// The share of a symptom's error that the cast of an input must bring about by itself, to count as its cause.
constexpr double kShareOfSymptom = 0.5;

/// Returns the operation, up to the symptom's step, that turns the input's rounding into a much larger error or into
/// NaN.
std::optional<Symptom> magnifierOf(const Program& program, const InputCast& cast, std::size_t symptom,
                                   const std::map<std::size_t, double>& errors)
{
    const Growth growth = largestGrowth(program, {0, symptom + 1, 0, 0, cast.dtype}, errors);
    if (growth.factor > kNotableGrowth)
        return Symptom{growth.step, errors.at(growth.step)};
    // In a model that magnifies every rounding a little in each layer, the input's is one among many.
    return std::isfinite(errors.at(symptom)) ? std::nullopt : std::optional(Symptom{symptom, errors.at(symptom)});
}

/// Reports `input_rounded`: the cast of an input is coarse, or by itself brings about some of a pass's symptoms.
class RoundedInputDetector : public Detector
{
public:
    void inspectPass(PassContext& context) override
    {
        if (!context.pass.inference)
            return;
        for (const InputCast& cast : context.pass.inference->casts) {
            if (cast.overflowed > 0 || cast.flushedShare > kNotableFlushedShare) // other detectors report these
                continue;
            const Effects effects = explainSymptoms(context, cast);
            if (effects.magnifier || cast.error > kNotableEpsilons * limitsOf(cast.dtype).epsilon)
                report(context, cast, effects);
        }
    }

private:
    struct Effects {
        std::optional<Symptom> magnifier; ///< The operation at which the input's error leaps, if there is one.
        bool leadsToNonFinite = false;
    };

    /// Returns the notable symptoms that depend on the input, in the order of execution.
    static std::vector<Symptom*> symptomsReachedBy(PassContext& context, const InputCast& cast)
    {
        const MeasuredPass& pass = context.pass;
        std::vector<Symptom*> reached;
        if (!pass.referenceSteps || std::ranges::none_of(context.symptoms, &Symptom::isNotable))
            return reached;
        const Dependents dependents = dependentsOf(pass.program, *pass.inference->storages, cast.slot);
        const auto depends = [&](std::size_t slot) { return dependents.slots[slot]; };
        for (Symptom& symptom : context.symptoms) {
            if (symptom.isNotable && std::ranges::any_of(pass.program.steps[symptom.step].operands, depends))
                reached.push_back(&symptom);
        }
        std::ranges::stable_sort(reached, {}, &Symptom::step);
        return reached;
    }

    /// Marks the symptoms that the cast causes. It runs a pass only if some symptom depends on the input.
    static Effects explainSymptoms(PassContext& context, const InputCast& cast)
    {
        Effects effects;
        const std::vector<Symptom*> reached = symptomsReachedBy(context, cast);
        if (reached.empty())
            return effects;
        const std::map<std::size_t, double> errors = context.errorsFromInput(cast, reached.back()->step);
        for (Symptom* symptom : reached) {
            const auto own = errors.find(symptom->step);
            if (own == errors.end() || own->second < kShareOfSymptom * symptom->error)
                continue;
            if (!effects.magnifier)
                effects.magnifier = magnifierOf(context.pass.program, cast, symptom->step, errors);
            if (!effects.magnifier)
                continue;
            Edits& edits = symptom->causeEdits ? *symptom->causeEdits : symptom->causeEdits.emplace();
            edits.merge(context.advisor().forInput(cast, std::nullopt));
            effects.leadsToNonFinite = effects.leadsToNonFinite || !std::isfinite(symptom->error);
        }
        return effects;
    }

    static void report(PassContext& context, const InputCast& cast, const Effects& effects)
    {
        const std::vector inputs{cast.name};
        auto* entry = context.log.find(FindingKind::InputRounded,
                                       [&](const auto& known) { return known.finding.inputs == inputs; });
        if (!entry)
            entry = &context.log.add(
                {.kind = FindingKind::InputRounded, .severity = Severity::Warning, .op = "cast", .inputs = inputs}, 0);
        Finding& finding = entry->finding;
        finding.count += cast.values;
        if (effects.leadsToNonFinite)
            finding.severity = Severity::Error;
        finding.edits.merge(context.advisor().forInput(cast, effects.magnifier ? std::optional(effects.magnifier->step)
                                                                               : std::nullopt));
        const double error = effects.magnifier ? effects.magnifier->error : cast.error;
        if (error <= entry->worst)
            return;
        entry->worst = error;
        finding.message = fmt::format("The cast to {} moves the input {} by {}.", dtypeName(cast.dtype), cast.name,
                                      errorText(cast.error));
        if (!effects.magnifier)
            return;
        const Step& step = context.pass.program.steps[effects.magnifier->step];
        finding.source = step.source;
        finding.message += fmt::format(" With all else in {}, that alone makes the result of {} in {} {}.",
                                       dtypeName(context.pass.referenceDType), step.operatorName(),
                                       moduleLabel(context.pathOf(step.module)),
                                       std::isfinite(error) ? errorText(error) + " off" : "inf or NaN");
    }
};

} // namespace

std::unique_ptr<Detector> makeRoundedInputDetector()
{
    return std::make_unique<RoundedInputDetector>();
}

} // namespace halfwise
