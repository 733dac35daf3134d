#include "core/analysis/Analysis.h"

#include "core/analysis/Replacement.h"
#include "core/base/Text.h"
#include "core/numeric/Deviation.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

std::string actor(const Finding& finding)
{
    if (!finding.inputs.empty())
        return "The cast of the input " + listing(finding.inputs, 3);
    return finding.op == "cast" ? "The cast at its boundary" : finding.op;
}

std::string overflowMessage(const Finding& finding, DType dtype, double peak)
{
    const double limit = limitsOf(dtype).largest;
    std::string message =
        peak > limit ? fmt::format("{} reaches {}, and {} ends at {}.", actor(finding), formatNumber(peak),
                                   dtypeName(dtype), formatNumber(limit))
                     : fmt::format("{} makes infinity from finite {} values.", actor(finding), dtypeName(dtype));
    if (finding.severity == Severity::Note)
        message += " The module's result is right all the same.";
    return message;
}

std::string repairMessage(const Repair& repair)
{
    const std::string_view where = repair.device.empty()    ? ""
                                   : repair.device == "cpu" ? " on the CPU, though not on a GPU"
                                                            : " on a GPU, though not on the CPU";
    return fmt::format("PyTorch raises here{}: {}. This run {}.", where, repair.refusal, repair.remedy);
}

} // namespace

Analysis::Analysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows)
    : m_tree(tree), m_resolution(resolution), m_weightOverflows(std::move(weightOverflows)), m_figures(tree, resolution)
{
}

void Analysis::add(const MeasuredPass& pass, const std::set<std::size_t>& harmless, const ErrorsWithin& errorsWithin,
                   const ErrorsFromInput& errorsFromInput)
{
    measure(pass);

    // A value is spoilt if it descends from an error. What goes wrong with such a value is no new cause.
    std::vector<bool> spoilt(pass.program.slots.size());
    std::vector<bool> explained(pass.steps.size());
    std::vector<bool> readsSpoilt(pass.steps.size());
    std::vector<Symptom> symptoms;
    bool anyError = false;
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        bool inherited = false;
        for (const std::size_t operand : step.operands) {
            const Slot& slot = pass.program.slots[operand];
            if (slot.kind == Slot::Kind::Weight && m_weightOverflows[slot.index] > 0) {
                addWeightOverflow(slot.index, index, step.source);
                spoilt[operand] = true;
            }
            inherited = inherited || spoilt[operand];
        }
        // A write through a view spoils its base, which the flow of values does not show.
        const auto& look = pass.steps[index].look;
        inherited = inherited || (anyError && look && !look->finiteOperands);

        const bool warned = addWarnings(pass, index, inherited);
        const bool made =
            addOverflow(pass, index, inherited, harmless.contains(step.call)) || (!inherited && addNan(pass, index));
        anyError = anyError || made;
        explained[index] = warned || made || inherited;
        readsSpoilt[index] = inherited;
        if (made && !inherited && look && look->roundedToInfinity == 0) // as after a division by a difference of zero
            symptoms.push_back({index, Statistics::kInfinity});
        for (std::size_t i = 0; i < step.results.size(); ++i)
            spoilt[step.results[i]] = made || (step.operation ? inherited : spoilt[step.operands[i]]);
    }

    addFiniteDamage(pass, std::move(explained), readsSpoilt, std::move(symptoms), errorsWithin, errorsFromInput);
    addInvalidOutputs(pass);
}

void Analysis::measure(const MeasuredPass& pass)
{
    m_figures.add(pass);
    m_outputs.add(pass);
}

bool Analysis::hasError() const
{
    return std::ranges::any_of(m_entries, [](const Entry& entry) { return entry.finding.severity == Severity::Error; });
}

void Analysis::addInvalidOutputs(const MeasuredPass& pass)
{
    if (auto invalid = findInvalidReference(pass, m_tree)) {
        const auto known =
            std::ranges::find(m_entries, invalid->first.kind, [](const Entry& e) { return e.finding.kind; });
        if (known == m_entries.end())
            m_entries.push_back({std::move(invalid->first), invalid->second});
        else
            known->finding.count += invalid->first.count;
    }

    // Whatever else is missed, such outputs must never pass for safe.
    const auto isInvalid = [](const MeasuredOutput& output) { return output.invalid > 0; };
    Finding finding{FindingKind::Nan, Severity::Error};
    if (pass.spoilsOutputs && pass.referenceSteps)
        finding.message =
            "The outputs hold inf or NaN and the reference's do not, though no one operation was seen to cause it.";
    else if (pass.ends && !pass.referenceSteps && std::ranges::any_of(pass.ends->outputs, isInvalid))
        finding.message = "The outputs hold inf or NaN. A run with a reference shows whether precision is the cause.";
    else if (pass.ends && pass.ends->spoilsLoss)
        finding.message = "The loss function gives inf or NaN on these outputs, and not on the reference's.";
    if (!finding.message.empty() && !hasError())
        m_entries.push_back({finding, pass.steps.size()});
}

void Analysis::addFiniteDamage(const MeasuredPass& pass, std::vector<bool> explained, const std::vector<bool>& spoilt,
                               std::vector<Symptom> symptoms, const ErrorsWithin& errorsWithin,
                               const ErrorsFromInput& errorsFromInput)
{
    // A module that is handed other indices gives another result, through no fault of its own.
    m_choices.count(pass);
    std::vector<ChangedChoice> choices = findChangedChoices(pass, spoilt);
    for (const ChangedChoice& choice : choices) {
        for (const std::size_t reader : choice.readers)
            explained[reader] = explained[reader] || choice.isNotable;
    }

    const std::vector<LossyCall> calls = findLossyCalls(pass, m_resolution, explained);
    const std::map<std::size_t, double> errors = calls.empty() ? std::map<std::size_t, double>() : errorsWithin(calls);
    std::vector<std::pair<LossyCall, std::size_t>> losses;
    for (const LossyCall& call : calls) {
        const std::size_t blamed = largestGrowth(pass.program, call, errors).step;
        const auto cause =
            std::ranges::find_if(choices, [&](const ChangedChoice& choice) { return choice.readers.contains(blamed); });
        if (cause != choices.end()) {
            cause->isNotable = true;
        } else {
            losses.emplace_back(call, blamed);
            symptoms.push_back({call.leave, call.error});
        }
    }
    std::erase_if(choices, [](const ChangedChoice& choice) { return !choice.isNotable; });
    for (const ChangedChoice& choice : choices)
        symptoms.push_back({choice.measured->step, choice.measured->difference.share()});

    std::map<std::size_t, Edits> inputEdits; // by the step of the symptom that an input accounts for
    for (const RoundedInput& input : findRoundedInputs(pass, symptoms, errorsFromInput)) {
        addRoundedInput(pass, input);
        for (const std::size_t step : input.explained)
            inputEdits[step].merge(advisor(pass).forInput(*input.cast, std::nullopt));
    }
    for (const auto& [call, blamed] : losses) {
        if (!inputEdits.contains(call.leave))
            addPrecisionLoss(pass, call, blamed);
    }
    for (const ChangedChoice& choice : choices) {
        Edits& edits = inputEdits[choice.measured->step];
        edits.merge(advisor(pass).forChoice(choice.measured->step));
        m_choices.report(pass, choice, edits);
        m_explainedOutputs.insert(choice.outputs.begin(), choice.outputs.end());
    }
}

void Analysis::addRoundedInput(const MeasuredPass& pass, const RoundedInput& input)
{
    const InputCast& cast = *input.cast;
    auto entry = std::ranges::find_if(m_entries, [&](const Entry& known) {
        return known.finding.kind == FindingKind::InputRounded && known.finding.inputs == std::vector{cast.name};
    });
    if (entry == m_entries.end())
        entry = m_entries.insert(
            entry,
            {{.kind = FindingKind::InputRounded, .severity = Severity::Warning, .op = "cast", .inputs = {cast.name}}});
    Finding& finding = entry->finding;
    finding.count += cast.values;
    if (input.leadsToNan)
        finding.severity = Severity::Error;
    finding.edits.merge(
        advisor(pass).forInput(cast, input.magnifier ? std::optional(input.magnifier->step) : std::nullopt));
    const double error = input.magnifier ? input.magnifier->error : cast.error;
    if (error <= entry->extreme)
        return;
    entry->extreme = error;
    finding.message = fmt::format("The cast to {} moves the input {} by {}.", dtypeName(cast.dtype), cast.name,
                                  errorText(cast.error));
    if (!input.magnifier)
        return;
    const Step& step = pass.program.steps[input.magnifier->step];
    finding.source = step.source;
    finding.message +=
        fmt::format(" With all else in {}, that alone makes the result of {} in {} {}.", dtypeName(pass.referenceDType),
                    step.operatorName(), moduleLabel(pathOf(step.module)),
                    std::isfinite(error) ? errorText(error) + " off" : "inf or NaN");
}

void Analysis::nameInputs(const MeasuredPass& pass, std::size_t index, Finding& finding) const
{
    const Step& step = pass.program.steps[index];
    if (!pass.ends || step.kind != Step::Kind::Enter)
        return;
    for (const InputCast& cast : pass.ends->casts) {
        const bool isAtFault =
            finding.kind == FindingKind::Overflow ? cast.overflowed > 0 : cast.flushedShare > kNotableFlushedShare;
        if (!isAtFault || std::ranges::count(step.operands, cast.slot) == 0 ||
            std::ranges::count(finding.inputs, cast.name) > 0)
            continue;
        finding.inputs.push_back(cast.name);
        finding.edits.merge(advisor(pass).forInput(cast, std::nullopt));
    }
}

void Analysis::addChoices()
{
    const bool mayFollowFromError = hasError();
    for (const ChoiceAnalysis::Place& place : m_choices.places()) {
        Finding& finding = entryFor(FindingKind::ChoiceChanged, place.severity(m_outputs), place.step, place.index,
                                    place.difference.changed, place.step.isInModelsOwnCode())
                               .finding;
        if (finding.module == pathOf(place.step.module))
            finding.message = place.message(m_outputs);
        finding.edits.insert(place.edits.begin(), place.edits.end());
    }
    for (const OutputReport& output : m_outputs.outputs()) {
        const IntegerDifference* integers = m_outputs.integersOf(output.name);
        if (!integers || integers->changed == 0 || mayFollowFromError || m_explainedOutputs.contains(output.name))
            continue;
        const Severity severity = integers->share() > kDoubtfulOutputError ? Severity::Error : Severity::Warning;
        Finding finding{.kind = FindingKind::ChoiceChanged, .severity = severity, .count = integers->changed};
        finding.message =
            fmt::format("{} of {} differs from the reference's, though no one choice was seen to cause it.",
                        formatPercent(integers->share()), output.label());
        m_entries.push_back({finding, std::numeric_limits<std::size_t>::max()});
    }
}

void Analysis::addWeightOverflow(std::size_t tensor, std::size_t step, std::string_view source)
{
    if (!m_reportedWeights.insert(tensor).second)
        return;
    const DType dtype = m_resolution.tensors[tensor];
    const std::uint64_t count = m_weightOverflows[tensor];
    const std::string message =
        fmt::format("{} holds {} beyond {}, where {} ends.", m_tree.tensors()[tensor].name,
                    formatCount(count, "value", "values"), formatNumber(limitsOf(dtype).largest), dtypeName(dtype));
    const std::string& owner = pathOf(m_tree.ownerOf(tensor));
    m_entries.push_back(
        {{FindingKind::WeightOverflow, Severity::Error, owner, "cast", count, std::string(source), message}, step});
    // The tensor alone would no longer match the values that its module feeds it.
    m_entries.back().finding.edits = {{Edit::Reach::OwnCode, widerThan(dtype).value_or(dtype), owner}};
}

bool Analysis::addOverflow(const MeasuredPass& pass, std::size_t index, bool inherited, bool harmless)
{
    const std::uint64_t count = pass.overflowsAt(index);
    const auto& look = pass.steps[index].look;
    if (count == 0 || !look || (inherited && !look->finiteOperands))
        return false;

    const Step& step = pass.program.steps[index];
    Entry& entry = entryFor(FindingKind::Overflow, harmless ? Severity::Note : Severity::Error, step, index, count,
                            inherited || harmless);
    if (entry.finding.module == pathOf(step.module)) {
        entry.dtype = pass.steps[index].dtype;
        entry.extreme = std::max(entry.extreme, look->peak);
    }
    nameInputs(pass, index, entry.finding);
    if (harmless && entry.finding.severity == Severity::Note)
        entry.finding.edits.clear();
    else if (!harmless)
        entry.finding.edits.merge(advisor(pass).forOverflow(index));
    return !harmless;
}

bool Analysis::addNan(const MeasuredPass& pass, std::size_t index)
{
    const StepMeasurement& measured = pass.steps[index];
    const StepMeasurement* reference = pass.referenceOf(index);
    if (measured.results.nans == 0 || !measured.look || measured.look->nanOperands ||
        (reference ? reference->results.nans > 0 : !isHalf(measured.dtype)))
        return false;
    const Step& step = pass.program.steps[index];
    Finding& finding = entryFor(FindingKind::Nan, Severity::Error, step, index, measured.results.nans, false).finding;
    finding.message = fmt::format("{} makes NaN from {} {} values, as 0 / 0 or inf - inf do.", actor(finding),
                                  measured.look->finiteOperands ? "finite" : "infinite", dtypeName(measured.dtype));
    finding.edits.merge(advisor(pass).forOwnCode(index));
    return true;
}

bool Analysis::addWarnings(const MeasuredPass& pass, std::size_t index, bool inherited)
{
    const Step& step = pass.program.steps[index];
    const StepMeasurement& measured = pass.steps[index];
    const auto warn = [&](FindingKind kind, std::uint64_t count, std::string message, Edits edits) -> Finding& {
        Finding& finding = entryFor(kind, Severity::Warning, step, index, count, step.isInModelsOwnCode()).finding;
        if (finding.module == pathOf(step.module))
            finding.message = std::move(message);
        finding.edits.merge(edits);
        return finding;
    };

    for (const Repair& repair : measured.repairs) {
        repair.addTo(m_repairs, step, m_tree);
        if (!repair.isFinding)
            continue;
        Finding& finding = warn(repair.kind, measured.results.count > 0 ? measured.results.count : repair.values,
                                repairMessage(repair), advisor(pass).forRepair(index, repair));
        finding.device = repair.device;
        if (finding.replacement.empty())
            finding.replacement = replacementFor(step, repair);
    }
    if (inherited)
        return false;
    if (measured.guardFailed)
        warn(FindingKind::PathChanged, 1,
             "The model's code would take another branch here than the captured one, which this run still follows.",
             advisor(pass).forOwnCode(index));
    const bool flushes = measured.look && measured.look->flushedShare > kNotableFlushedShare;
    if (flushes) {
        Finding& finding =
            warn(FindingKind::Underflow, measured.look->flushedToZero, {}, advisor(pass).forUnderflow(index));
        nameInputs(pass, index, finding);
        if (finding.module == pathOf(step.module))
            finding.message =
                fmt::format("{} flushes values to zero that held {}% of its result's norm. {} begins at {}.",
                            actor(finding), formatNumber(measured.look->flushedShare * 100), dtypeName(measured.dtype),
                            formatNumber(limitsOf(measured.dtype).smallestSubnormal, 2));
    }
    const bool isCapped = measured.narrowsFp64 && m_resolution.dtypeOf(step.module) == DType::Fp64;
    if (isCapped)
        warn(FindingKind::PrecisionLoss, measured.results.count,
             fmt::format("The model's own code goes down to {0} at {1}, so this module is no more exact than {0} "
                         "although it is in fp64. No plan changes that.",
                         dtypeName(measured.dtype), step.operatorName()),
             {});
    return flushes || isCapped || measured.guardFailed;
}

void Analysis::addPrecisionLoss(const MeasuredPass& pass, const LossyCall& call, std::size_t blamed)
{
    Step place = pass.program.steps[blamed];
    place.module = pass.program.steps[call.leave].module;
    const std::string& path = pathOf(place.module);
    // The worst operation of a deep module can differ from batch to batch, and it is one loss all the same.
    const auto known = std::find_if(m_entries.begin(), m_entries.end(), [&](const Entry& entry) {
        return entry.finding.kind == FindingKind::PrecisionLoss && entry.finding.module == path;
    });
    const std::uint64_t count = pass.steps[blamed].results.count;
    if (known != m_entries.end())
        known->finding.count += count;
    Entry& entry = known != m_entries.end()
                       ? *known
                       : entryFor(FindingKind::PrecisionLoss, Severity::Warning, place, blamed, count, true);
    if (entry.finding.module == path && call.error > entry.extreme) {
        entry.extreme = call.error;
        const std::string inputs = call.inputError == 0 ? "exact" : formatNumber(call.inputError * 100, 2) + "% off";
        entry.finding.message =
            fmt::format("Its result is {}% off where its inputs are {}: {} has too few digits for it, and the error "
                        "grows most at {}.",
                        formatNumber(call.error * 100, 2), inputs, dtypeName(call.dtype), entry.finding.op);
    }
    if (const auto wider = widerThan(call.dtype); wider && !place.autocast)
        entry.finding.edits.insert({Edit::Reach::Subtree, std::max(*wider, m_resolution.dtypeOf(place.module)), path});
}

Analysis::Entry& Analysis::entryFor(FindingKind kind, Severity severity, const Step& step, std::size_t index,
                                    std::uint64_t count, bool spreads)
{
    const std::string& module = pathOf(step.module);
    const auto find = [&](const auto& fits) {
        return std::find_if(m_entries.begin(), m_entries.end(), [&](const Entry& known) {
            const Finding& finding = known.finding;
            return finding.kind == kind && finding.op == step.operatorName() && finding.source == step.source &&
                   fits(known);
        });
    };
    auto entry = find([&](const Entry& known) { return known.finding.module == module; });
    if (entry == m_entries.end() && spreads) {
        entry = find([&](const Entry& known) { return known.finding.severity == severity && known.step < index; });
        if (entry != m_entries.end()) {
            entry->finding.addModule(module);
            return *entry;
        }
    }
    if (entry == m_entries.end()) {
        const Finding finding{kind, severity, module, std::string(step.operatorName()), 0, std::string(step.source),
                              {}};
        entry = m_entries.insert(entry, {finding, index});
        if (step.operation && step.operation->site)
            entry->finding.code = step.operation->site->text;
    }
    entry->finding.count += count;
    entry->finding.severity = std::min(entry->finding.severity, severity);
    return *entry;
}

void Analysis::finish(RunReport& report)
{
    addChoices();
    for (std::size_t tensor = 0; tensor < m_weightOverflows.size(); ++tensor) {
        if (m_weightOverflows[tensor] > 0) // one that no step reads would still spoil the export
            addWeightOverflow(tensor, std::numeric_limits<std::size_t>::max(), {});
    }
    std::stable_sort(m_entries.begin(), m_entries.end(),
                     [](const Entry& a, const Entry& b) { return a.step < b.step; });
    for (Entry& entry : m_entries) {
        if (entry.finding.kind == FindingKind::Overflow)
            entry.finding.message = overflowMessage(entry.finding, entry.dtype, entry.extreme);
        entry.finding.message += entry.finding.spread();
        report.findings.push_back(std::move(entry.finding));
    }
    if (std::optional<Finding> wrong = m_outputs.wrongResult())
        report.findings.push_back(std::move(*wrong));
    report.repairs = std::move(m_repairs);
    report.outputs = outputs();
    report.modules = modules();
}

} // namespace halfwise
