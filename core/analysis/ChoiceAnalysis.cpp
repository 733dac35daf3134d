#include "core/analysis/ChoiceAnalysis.h"

#include "core/analysis/Dataflow.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {

std::vector<ChangedChoice> findChangedChoices(const MeasuredPass& pass, const std::vector<bool>& spoilt)
{
    std::vector<ChangedChoice> changed;
    if (!pass.ends)
        return changed;
    const Program& program = pass.program;
    const PassEnds& ends = *pass.ends;
    const auto staysInteger = [&](std::size_t step) { return pass.steps[step].results.count == 0; };
    for (const MeasuredChoice& measured : ends.choices) {
        if (measured.difference.changed == 0 || spoilt[measured.step])
            continue;
        ChangedChoice choice{&measured, dependentsOf(program, *ends.storages, measured.slot, staysInteger).readers};
        std::erase_if(choice.readers, staysInteger);

        const Dependents all = dependentsOf(program, *ends.storages, measured.slot);
        bool reshapes = false;
        for (std::size_t index = 0; index < ends.outputs.size(); ++index) {
            if (!all.slots[program.outputs[index]])
                continue;
            reshapes = reshapes || !ends.outputs[index].reshaped.empty();
            if (ends.outputs[index].changesIntegers())
                choice.outputs.push_back(program.outputNames[index]);
        }
        choice.stopsThePass = ends.refusal && all.readers.contains(ends.refusal->step);
        const bool doesHarm = reshapes || choice.stopsThePass || !choice.outputs.empty();
        choice.isNotable = doesHarm || !measured.isSlight;
        if (doesHarm || !choice.readers.empty())
            changed.push_back(std::move(choice));
    }
    return changed;
}

ChoiceAnalysis::Place& ChoiceAnalysis::placeOf(const MeasuredPass& pass, std::size_t step)
{
    const Step& made = pass.program.steps[step];
    return m_places.try_emplace({made.module, made.operatorName(), made.source}, Place{made, step}).first->second;
}

void ChoiceAnalysis::count(const MeasuredPass& pass)
{
    for (std::size_t index = 0; pass.ends && index < pass.ends->choices.size(); ++index)
        placeOf(pass, pass.ends->choices[index].step).difference.merge(pass.ends->choices[index].difference);
}

void ChoiceAnalysis::report(const MeasuredPass& pass, const ChangedChoice& choice, const Edits& edits)
{
    Place& place = placeOf(pass, choice.measured->step);
    place.isNotable = true;
    place.kind = choice.measured->kind;
    place.isOnlyReordered = place.isOnlyReordered && choice.measured->isSlight;
    place.outputs.insert(choice.outputs.begin(), choice.outputs.end());
    place.edits.insert(edits.begin(), edits.end());
    if (choice.stopsThePass && pass.ends->refusal)
        place.refusal = pass.ends->refusal->message;
}

std::vector<ChoiceAnalysis::Place> ChoiceAnalysis::places() const
{
    std::vector<Place> notable;
    for (const auto& [key, place] : m_places) {
        if (place.isNotable)
            notable.push_back(place);
    }
    std::ranges::sort(notable, {}, &Place::index);
    return notable;
}

Severity ChoiceAnalysis::Place::severity(const OutputAnalysis& all) const
{
    const auto isWrong = [&](const std::string& name) {
        const IntegerDifference& output = *all.integersOf(name);
        if (kind == ChoiceKind::Cast && (output.isNarrow || difference.isNarrow)) // one step more or less is rounding
            return output.wrapped > 0 || output.distance() > kDoubtfulOutputError;
        const double share = kind == ChoiceKind::Mask ? output.shareOfRarer()
                             : kind == ChoiceKind::TopK
                                 ? std::min(output.share(), isOnlyReordered ? 0 : difference.share())
                                 : output.share();
        return share > kDoubtfulOutputError;
    };
    return wraps() || !refusal.empty() || std::ranges::any_of(outputs, isWrong) ? Severity::Error : Severity::Warning;
}

std::string ChoiceAnalysis::Place::message(const OutputAnalysis& all) const
{
    std::string text = fmt::format("{} gives another result than in the reference in {} of {} ({}).",
                                   step.operatorName(), formatCount(difference.changed),
                                   formatCount(difference.total, "place", "places"), formatPercent(difference.share()));
    if (wraps())
        text += fmt::format(" In {}, it is off by over half of its type's range, as when a value wraps around.",
                            formatCount(difference.wrapped));
    std::vector<std::string> clauses;
    for (const std::string& name : outputs)
        clauses.push_back(
            fmt::format("{} of {}", formatPercent(all.integersOf(name)->share()), OutputReport{name}.label()));
    if (!clauses.empty())
        text += fmt::format(" That changes {}.", listing(clauses, 3));
    return refusal.empty() ? text : fmt::format("{} The pass ends there, since {}", text, refusal);
}

} // namespace halfwise
