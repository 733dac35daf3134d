#include "core/diagram/RunMarks.h"

#include "core/graph/Carriers.h"
#include "core/numeric/Masks.h"
#include "core/report/ModuleSummary.h"
#include "core/report/findings/PlacedCause.h"

#include <algorithm>

namespace halfwise {
namespace {

/// A module's path, an operator and a source line.
using StepPlace = std::tuple<std::string_view, std::string_view, std::string_view>;

StepPlace placeOfStep(const ModelFlow& flow, const Step& step)
{
    return {flow.tree().modules()[step.module].path, step.operatorName(), step.source};
}

/// Finds a report's entry for each step, by its place and by how often that has come before. The run's program may be
/// that of another dtype, with a few steps more or fewer.
std::vector<const OperationReport*> entriesOfSteps(const ModelFlow& flow, const RunReport& report)
{
    std::map<StepPlace, std::vector<const OperationReport*>> waiting; // the next call's entry is the last
    for (auto entry = report.operations.rbegin(); entry != report.operations.rend(); ++entry)
        waiting[{entry->module, entry->op, entry->source}].push_back(entry->values > 0 ? &*entry : nullptr);
    std::vector<const OperationReport*> entries;
    for (const Step& step : flow.program().steps) {
        entries.push_back(nullptr);
        if (const auto place = waiting.find(placeOfStep(flow, step));
            place != waiting.end() && !place->second.empty()) {
            entries.back() = place->second.back();
            place->second.pop_back();
        }
    }
    return entries;
}

/// A report keeps no signs, so an attention mask shows only by its magnitude: the very largest of its dtype.
bool holdsMask(const OperationReport& operation)
{
    return operation.overflow == 0 &&
           (std::max(operation.absMax, operation.referenceAbsMax) >= -kMaskedBelow ||
            (isPlanDType(operation.dtype) && operation.absMax >= limitsOf(operation.dtype).largest));
}

std::optional<double> headroomIn(DType dtype, std::optional<double> peak, bool overflows)
{
    if (overflows)
        return 0;
    return peak > 0 && isPlanDType(dtype) ? std::optional(limitsOf(dtype).largest / peak.value_or(0)) : std::nullopt;
}

/// Tells the overflows that leave their module's result right from the others.
class OverflowVerdicts
{
public:
    explicit OverflowVerdicts(const RunReport& report)
    {
        for (const Finding& finding : report.findings) {
            if (finding.kind != FindingKind::Overflow)
                continue;
            add(finding, finding.module);
            for (const std::string& module : finding.alsoIn)
                add(finding, module);
        }
    }

    /// A module may have both kinds, on different lines or in different batches.
    bool isHarmless(const StepPlace& place) const
    {
        return m_modulesWithNotes.contains(std::get<0>(place)) && !m_errors.contains(place);
    }

private:
    void add(const Finding& finding, std::string_view module)
    {
        if (finding.severity == Severity::Note)
            m_modulesWithNotes.insert(module);
        else
            m_errors.emplace(module, finding.op, finding.source);
    }

    std::set<std::string_view> m_modulesWithNotes;
    std::set<StepPlace> m_errors;
};

/// True if an entry has the values that a finding of this kind is about. Most kinds leave no trace in an entry.
bool showsFinding(const OperationReport* entry, FindingKind kind)
{
    return entry && (kind == FindingKind::Nan         ? entry->nans
                     : kind == FindingKind::Underflow ? entry->underflow
                                                      : entry->overflow) > 0;
}

} // namespace

void RunMarks::Figures::addRange(const Figures& other)
{
    peak = std::max(peak, other.peak);
    if (other.headroom)
        headroom = std::min(headroom.value_or(HUGE_VAL), *other.headroom);
}

RunMarks::RunMarks(const ModelFlow& flow, const RunReport& report)
{
    if (report.modules.size() != flow.tree().modules().size())
        return;
    addModules(flow.tree(), report);
    m_hasOperations = !report.operations.empty();
    const Entries entries = entriesOfSteps(flow, report);
    addSteps(flow, report, entries);
    addValues(flow, report, entries);
    findPath(flow, report);
    findCause(flow, report, entries);
}

void RunMarks::addModules(const ModuleTree& tree, const RunReport& report)
{
    for (const ModuleSummary& summary : summarizeSubtrees(report, tree)) {
        m_orders.push_back(summary.order);
        Figures& figures = m_subtrees.emplace_back(Figures{summary.peak, summary.headroom});
        for (const auto* ranges : {&summary.ranges, &summary.widerRanges}) {
            for (const DTypeRange& range : *ranges) {
                if (report.autocast && range.dtype != summary.dtype)
                    figures.otherDTypes.insert(range.dtype);
            }
        }
    }
}

void RunMarks::addSteps(const ModelFlow& flow, const RunReport& report, const Entries& entries)
{
    const OverflowVerdicts verdicts(report);
    m_steps.resize(entries.size());
    for (std::size_t index = 0; index < entries.size(); ++index) {
        const OperationReport* entry = entries[index];
        if (!entry || holdsMask(*entry))
            continue;
        const Step& step = flow.program().steps[index];
        const DType own = report.modules[step.module].dtype;
        const bool overflows = entry->overflow > 0;
        m_steps[index] = {.figures = {entry->absMax, headroomIn(entry->dtype, entry->absMax, overflows)},
                          .dtype = entry->dtype,
                          .isWider = bitWidth(entry->dtype) > bitWidth(own),
                          .overflows = overflows,
                          .isHarmful = overflows && !verdicts.isHarmless(placeOfStep(flow, step))};
        if (entry->dtype != own)
            m_steps[index].figures.otherDTypes = {entry->dtype};
    }
}

void RunMarks::addValues(const ModelFlow& flow, const RunReport& report, const Entries& entries)
{
    std::set<std::string> overflowingInputs;
    for (const Finding& finding : report.findings) {
        if (finding.kind == FindingKind::Overflow)
            overflowingInputs.insert(finding.inputs.begin(), finding.inputs.end());
    }
    m_values.resize(flow.program().slots.size());
    for (std::size_t index = 0; index < entries.size(); ++index) {
        const Step& step = flow.program().steps[index];
        const OperationReport* entry = entries[index];
        if (!step.operation) {
            for (std::size_t i = 0; i < step.results.size(); ++i)
                m_values[step.results[i]] = m_values[step.operands[i]];
            if (entry)
                castValues(flow, index, *entry, overflowingInputs);
        } else if (entry) {
            const StepMarks& marks = m_steps[index];
            const double magnitude = std::max(entry->referenceAbsMax, entry->absMax).value_or(0);
            const bool isMask =
                holdsMask(*entry) || (marks.overflows && !marks.isHarmful && magnitude >= -kMaskConstant);
            for (const std::size_t slot : step.results)
                m_values[slot] = isMask ? ValueMarks{entry->dtype}
                                        : ValueMarks{entry->dtype, entry->absMax, magnitude, marks.overflows};
        }
    }
}

/// The entry `cast` sums up all tensors that cross the boundary, so this has to work out which of them overflowed.
void RunMarks::castValues(const ModelFlow& flow, std::size_t boundary, const OperationReport& cast,
                          const std::set<std::string>& overflowingInputs)
{
    std::vector<std::size_t> floats = flow.program().steps[boundary].results;
    std::erase_if(floats, [&](std::size_t slot) { return !flow.isFloating(slot); });
    const StepMarks& marks = m_steps[boundary];
    bool isExplained = false;
    for (const std::size_t slot : floats) {
        ValueMarks& value = m_values[slot];
        value.dtype = cast.dtype;
        if (!marks.overflows && !value.peak && floats.size() == 1) { // such as an input, which only its cast measures
            value.peak = marks.figures.peak;
            value.magnitude = value.peak.value_or(0);
        }
        const BatchInput* input = flow.inputIn(slot);
        if (marks.overflows && ((isPlanDType(cast.dtype) && value.peak > limitsOf(cast.dtype).largest) ||
                                (input && overflowingInputs.contains(input->name))))
            value.overflows = isExplained = true;
    }
    for (const std::size_t slot : floats) {
        if (marks.isHarmful && !isExplained && !m_values[slot].peak)
            m_values[slot].overflows = true;
    }
}

Carriers RunMarks::carriersFrom(const ModelFlow& flow, std::vector<std::size_t> starts) const
{
    // An input that overflows in a cast has no magnitude to follow, so each step that reads it starts the path too.
    const Program& program = flow.program();
    std::set<std::size_t> unmeasured;
    for (const std::size_t start : starts) {
        for (const std::size_t slot : program.steps[start].results) {
            if (m_values[slot].overflows && !m_values[slot].peak)
                unmeasured.insert(flow.firstSlotOf(slot));
        }
    }
    const auto isUnmeasured = [&](std::size_t slot) { return unmeasured.contains(flow.firstSlotOf(slot)); };
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        if (std::ranges::any_of(program.steps[index].operands, isUnmeasured))
            starts.push_back(index);
    }

    const double limit = limitsOf(m_narrow).largest / kLeastHeadroom;
    Carriers carriers = carriersOf(program, std::move(starts), [&](std::size_t step) {
        return m_steps[step].isHarmful || m_values[program.steps[step].results[0]].magnitude > limit;
    });
    for (std::size_t slot = 0; slot < carriers.slots.size(); ++slot)
        carriers.slots[slot] = carriers.slots[slot] || isUnmeasured(slot);
    return carriers;
}

void RunMarks::findPath(const ModelFlow& flow, const RunReport& report)
{
    const Program& program = flow.program();
    std::vector<std::size_t> overflowing;
    std::vector<std::size_t> held;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        if (step.results.empty())
            continue;
        const ValueMarks& value = m_values[step.results[0]];
        if (m_steps[index].isHarmful) {
            if (overflowing.empty() && isPlanDType(m_steps[index].dtype))
                m_narrow = m_steps[index].dtype;
            overflowing.push_back(index);
        } else if (step.operation && value.dtype != DType::Fp16 && value.magnitude > limitsOf(DType::Fp16).largest &&
                   value.magnitude < -kMaskConstant / 2) { // anything larger may be a mask
            held.push_back(index);
        }
    }
    const bool hasFp16 = report.autocast == DType::Fp16 ||
                         std::ranges::find(report.modules, DType::Fp16, &ModuleReport::dtype) != report.modules.end();
    m_path = !overflowing.empty() ? Path::Overflows : hasFp16 && !held.empty() ? Path::Held : Path::None;
    if (m_path == Path::None)
        return;
    Carriers carriers = carriersFrom(flow, m_path == Path::Overflows ? overflowing : held);
    m_pathSteps = std::move(carriers.steps);
    m_pathSlots = std::move(carriers.slots);
}

void RunMarks::findCause(const ModelFlow& flow, const RunReport& report, const Entries& entries)
{
    const Finding* finding = placedCauseOf(report);
    m_cause = finding ? flow.tree().findModule(finding->module) : std::nullopt;
    if (!m_cause)
        return;
    m_causeInputs.insert(finding->inputs.begin(), finding->inputs.end());
    const std::vector<Step>& steps = flow.program().steps;
    const auto shows = [&](std::size_t step) { return showsFinding(entries[step], finding->kind); };
    for (std::size_t index = 0; index < steps.size(); ++index) {
        const Step& step = steps[index];
        if (step.module == *m_cause && step.operatorName() == finding->op && step.source == finding->source &&
            (!m_causeStep || (!shows(*m_causeStep) && shows(index))))
            m_causeStep = index;
    }

    // Show a leaf's cause on the level of its caller.
    const bool showsOwnCode = flow.hasLevel(*m_cause) && m_causeStep && steps[*m_causeStep].operation &&
                              !flow.tree().modules()[*m_cause].children.empty();
    m_causeLevel = showsOwnCode ? *m_cause : flow.levelAbove(*m_cause, m_causeStep);
    if (m_path != Path::Overflows || !m_causeStep || !overflowsAt(*m_causeStep))
        return;
    const std::set<std::size_t> path = carriersFrom(flow, {*m_causeStep}).steps;
    while (m_causeLevel != ModuleTree::kRoot) {
        const ModelFlow::CallSteps call = flow.callsOf(m_causeLevel).at(callToShow(flow, m_causeLevel));
        if (call.entry < *path.begin() && *path.rbegin() < call.exit)
            break;
        m_causeLevel = flow.levelAbove(m_causeLevel, m_causeStep);
    }
}

RunMarks::Figures RunMarks::ofCall(const ModelFlow& flow, std::size_t module, ModelFlow::CallSteps call) const
{
    Figures figures = ofSubtree(module);
    if (!m_hasOperations || flow.callsOf(module).size() == 1)
        return figures;
    figures.peak = figures.headroom = std::nullopt;
    for (std::size_t index = call.entry; index <= call.exit; ++index) {
        const StepMarks& step = m_steps[index];
        figures.addRange({step.isWider ? std::nullopt : step.figures.peak, step.figures.headroom});
    }
    return figures;
}

RunMarks::ValueFigures RunMarks::ofValue(std::size_t slot) const
{
    if (m_values.empty())
        return {};
    const ValueMarks& value = m_values[slot];
    // After an overflow the run's finite values say little, and the reference tells whether these would fit.
    const bool isTooLarge = m_path == Path::Overflows && isOnPath(slot) && isPlanDType(value.dtype) &&
                            value.magnitude > limitsOf(value.dtype).largest;
    return {value.dtype, value.peak, headroomIn(value.dtype, value.peak, value.overflows || isTooLarge)};
}

std::size_t RunMarks::callToShow(const ModelFlow& flow, std::size_t level) const
{
    const std::vector<ModelFlow::CallSteps>& calls = flow.callsOf(level);
    if (level == ModuleTree::kRoot || calls.empty())
        return 0;
    if (const std::optional<std::size_t> call = m_causeStep ? flow.callAround(level, *m_causeStep) : std::nullopt)
        return *call;
    const std::size_t above = flow.levelAbove(level);
    const ModelFlow::CallSteps outer = flow.callsOf(above).at(callToShow(flow, above));
    const auto rank = [&](ModelFlow::CallSteps call) {
        return std::pair(carries(call.entry, call.exit), outer.holds(call.entry));
    };
    return static_cast<std::size_t>(std::ranges::max_element(calls, {}, rank) - calls.begin());
}

bool RunMarks::carries(std::size_t first, std::size_t last) const
{
    const auto step = m_pathSteps.lower_bound(first);
    return step != m_pathSteps.end() && *step <= last;
}

} // namespace halfwise
