#include "core/analysis/RoundedInputs.h"

#include "core/analysis/Dataflow.h"
#include "core/analysis/PrecisionLoss.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr double kShareOfSymptom = 0.5; ///< that the cast alone must bring about

/// The operation, up to the symptom's step, that turns the input's rounding into a much larger error or into NaN.
std::optional<Symptom> magnifierOf(const Program& program, const InputCast& cast, std::size_t symptom,
                                   const std::map<std::size_t, double>& errors)
{
    const Growth growth = largestGrowth(program, {0, symptom + 1, 0, 0, cast.dtype}, errors);
    if (growth.factor > kNotableGrowth)
        return Symptom{growth.step, errors.at(growth.step)};
    // In a model that magnifies every rounding a little in each layer, the input's is one among many.
    return std::isfinite(errors.at(symptom)) ? std::nullopt : std::optional(Symptom{symptom, errors.at(symptom)});
}

} // namespace

std::vector<RoundedInput> findRoundedInputs(const MeasuredPass& pass, const std::vector<Symptom>& symptoms,
                                            const ErrorsFromInput& errorsFrom)
{
    std::vector<RoundedInput> found;
    for (std::size_t index = 0; pass.ends && index < pass.ends->casts.size(); ++index) {
        const InputCast& cast = pass.ends->casts[index];
        if (cast.overflowed > 0 || cast.flushedShare > kNotableFlushedShare) // those are findings of their own kinds
            continue;
        RoundedInput input{&cast};
        std::vector<Symptom> reached;
        if (!symptoms.empty() && pass.referenceSteps) {
            const Dependents dependents = dependentsOf(pass.program, *pass.ends->storages, cast.slot);
            std::ranges::copy_if(symptoms, std::back_inserter(reached), [&](const Symptom& symptom) {
                return std::ranges::any_of(pass.program.steps[symptom.step].operands,
                                           [&](std::size_t slot) { return dependents.slots[slot]; });
            });
            std::ranges::sort(reached, {}, &Symptom::step);
        }
        const auto errors = reached.empty() ? std::map<std::size_t, double>() : errorsFrom(cast, reached.back().step);
        for (const Symptom& symptom : reached) {
            const auto own = errors.find(symptom.step);
            if (own == errors.end() || own->second < kShareOfSymptom * symptom.error)
                continue;
            if (!input.magnifier)
                input.magnifier = magnifierOf(pass.program, cast, symptom.step, errors);
            if (!input.magnifier)
                continue;
            input.explained.insert(symptom.step);
            input.leadsToNan = input.leadsToNan || !std::isfinite(symptom.error);
        }
        if (input.magnifier || cast.error > kNotableEpsilons * limitsOf(cast.dtype).epsilon)
            found.push_back(std::move(input));
    }
    return found;
}

} // namespace halfwise
