#include "core/analysis/Dataflow.h"
#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

/// A choice that differs from the reference's, with what comes of it in one pass.
struct ChangedChoice {
    const MeasuredChoice* measured;
    std::set<std::size_t> readers;    ///< The steps at which the choice gets back into floating values.
    std::vector<std::string> outputs; ///< The integer outputs that depend on the choice and have changed.
    bool stopsThePass = false;        ///< True if PyTorch raised at an operation that depends on the choice.
    bool isNotable = false;           ///< False for a slight change that does no visible harm.
};

/// Returns the changed choices that inherit no error, and on which more than a branch depends.
std::vector<ChangedChoice> findChangedChoices(const MeasuredPass& pass, const std::vector<StepState>& states)
{
    std::vector<ChangedChoice> changed;
    if (!pass.inference)
        return changed;
    const Program& program = pass.program;
    const InferenceMeasurement& inference = *pass.inference;
    const auto staysInteger = [&](std::size_t step) { return pass.steps[step].results.count == 0; };
    for (const MeasuredChoice& measured : inference.choices) {
        if (measured.difference.changed == 0 || states[measured.step].inheritsError)
            continue;
        ChangedChoice choice{&measured,
                             dependentsOf(program, *inference.storages, measured.slot, staysInteger).readers};
        std::erase_if(choice.readers, staysInteger);

        const Dependents all = dependentsOf(program, *inference.storages, measured.slot);
        bool reshapes = false;
        for (std::size_t index = 0; index < inference.outputs.size(); ++index) {
            if (!all.slots[program.outputs[index]])
                continue;
            reshapes = reshapes || !inference.outputs[index].reshaped.empty();
            if (inference.outputs[index].changesIntegers())
                choice.outputs.push_back(program.outputNames[index]);
        }
        choice.stopsThePass = inference.refusal && all.readers.contains(inference.refusal->step);
        const bool doesHarm = reshapes || choice.stopsThePass || !choice.outputs.empty();
        choice.isNotable = doesHarm || !measured.isSlight;
        if (doesHarm || !choice.readers.empty())
            changed.push_back(std::move(choice));
    }
    return changed;
}

/// The choices of one module at one source line, summed over the batches.
struct ChoiceTotals {
    Step step;
    std::size_t index = 0;
    IntegerDifference difference;
    std::set<std::string> outputs;
    std::string refusal;
    Edits edits;
    bool isNotable = false;
    ChoiceKind kind = ChoiceKind::Index;
    bool isOnlyReordered = true; ///< True if a top-k has always picked the same set as the reference.

    bool wraps() const { return kind == ChoiceKind::Cast && difference.wrapped > 0; }

    Severity severity(const OutputStatistics& all) const
    {
        const auto isWrong = [&](const std::string& name) {
            const IntegerDifference& output = *all.integersOf(name);
            if (kind == ChoiceKind::Cast &&
                (output.isNarrow || difference.isNarrow)) // one step more or less is rounding
                return output.wrapped > 0 || output.distance() > kDoubtfulOutputError;
            const double share = kind == ChoiceKind::Mask ? output.shareOfRarer()
                                 : kind == ChoiceKind::TopK
                                     ? std::min(output.share(), isOnlyReordered ? 0 : difference.share())
                                     : output.share();
            return share > kDoubtfulOutputError;
        };
        return wraps() || !refusal.empty() || std::ranges::any_of(outputs, isWrong) ? Severity::Error
                                                                                    : Severity::Warning;
    }

    std::string message(const OutputStatistics& all) const
    {
        std::string text =
            fmt::format("{} gives another result than in the reference in {} of {} ({}).", step.operatorName(),
                        formatCount(difference.changed), formatCount(difference.total, "place", "places"),
                        formatPercent(difference.share()));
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
};

/// Reports `choice_changed`: an index, a mask or an integer cast comes out otherwise than in the reference.
class ChoiceDetector : public Detector
{
public:
    void findSymptoms(PassContext& context) override
    {
        const MeasuredPass& pass = context.pass;
        for (std::size_t i = 0; pass.inference && i < pass.inference->choices.size(); ++i)
            totalsAt(pass, pass.inference->choices[i].step).difference.merge(pass.inference->choices[i].difference);
        m_changed = findChangedChoices(pass, context.states);
        m_firstSymptom = context.symptoms.size();
        for (const ChangedChoice& choice : m_changed) {
            context.symptoms.push_back(
                {choice.measured->step, choice.measured->difference.share(), choice.isNotable, choice.readers});
            // A module that is handed other indices gives another result, through no fault of its own.
            for (const std::size_t reader : choice.readers)
                context.states[reader].isExplained = context.states[reader].isExplained || choice.isNotable;
        }
    }

    void inspectPass(PassContext& context) override
    {
        for (std::size_t i = 0; i < m_changed.size(); ++i) {
            const ChangedChoice& choice = m_changed[i];
            const Symptom& symptom = context.symptoms[m_firstSymptom + i];
            if (!symptom.isNotable)
                continue;
            ChoiceTotals& totals = totalsAt(context.pass, symptom.step);
            totals.isNotable = true;
            totals.kind = choice.measured->kind;
            totals.isOnlyReordered = totals.isOnlyReordered && choice.measured->isSlight;
            totals.outputs.insert(choice.outputs.begin(), choice.outputs.end());
            totals.edits.merge(symptom.causeEdits.value_or(Edits()));
            totals.edits.merge(context.advisor().forChoice(symptom.step));
            if (const auto& refusal = context.pass.inference->refusal; choice.stopsThePass && refusal)
                totals.refusal = refusal->message;
        }
    }

    void finish(RunContext& context) override
    {
        const bool mayFollowFromError = context.log.hasError();
        std::vector<ChoiceTotals> notable;
        for (const auto& [place, totals] : m_totals) {
            if (totals.isNotable)
                notable.push_back(totals);
        }
        std::ranges::sort(notable, {}, &ChoiceTotals::index);
        std::set<std::string> explained;
        for (ChoiceTotals& totals : notable) {
            const Step& step = totals.step;
            const FindingLog::Sighting sighting{
                FindingKind::ChoiceChanged, totals.severity(context.outputs), step, totals.index,
                totals.difference.changed,  step.isInModelsOwnCode()};
            Finding& finding = context.log.record(sighting).finding;
            if (finding.module == context.pathOf(step.module))
                finding.message = totals.message(context.outputs);
            finding.edits.merge(totals.edits);
            explained.merge(totals.outputs);
        }
        for (const OutputStatistics::Output& output : context.outputs.all()) {
            const auto& integers = output.integers;
            if (!integers || integers->changed == 0 || mayFollowFromError || explained.contains(output.report.name))
                continue;
            const Severity severity = integers->share() > kDoubtfulOutputError ? Severity::Error : Severity::Warning;
            Finding finding{.kind = FindingKind::ChoiceChanged, .severity = severity, .count = integers->changed};
            finding.message =
                fmt::format("{} of {} differs from the reference's, though no one choice was seen to cause it.",
                            formatPercent(integers->share()), output.report.label());
            context.log.add(finding, FindingLog::kAfterAllSteps);
        }
    }

private:
    ChoiceTotals& totalsAt(const MeasuredPass& pass, std::size_t index)
    {
        const Step& step = pass.program.steps[index];
        return m_totals.try_emplace({step.module, step.operatorName(), step.source}, ChoiceTotals{step, index})
            .first->second;
    }

    std::map<std::tuple<std::size_t, std::string_view, std::string_view>, ChoiceTotals> m_totals;
    std::vector<ChangedChoice> m_changed; ///< The changed choices of the pass under way.
    std::size_t m_firstSymptom = 0;       ///< The index at which their symptoms begin among the pass's.
};

} // namespace

std::unique_ptr<Detector> makeChoiceDetector()
{
    return std::make_unique<ChoiceDetector>();
}

} // namespace halfwise
