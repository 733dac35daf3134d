#include "core/diagram/RunMarks.h"

#include "core/graph/Carriers.h"
#include "core/numeric/Masks.h"
#include "core/report/ModuleSummary.h"

#include <algorithm>

namespace halfwise {
namespace {

/// Finds a report's entry for each step of a program, by its module, its operator, its line, and how often those have
/// come before. The program may be that of another dtype, with a few steps more or fewer.
class OperationFinder
{
public:
    OperationFinder(const ModuleTree& tree, const RunReport& report) : m_tree(tree)
    {
        for (const OperationReport& operation : report.operations)
            m_places[{operation.module, operation.op, operation.source}].entries.push_back(&operation);
    }

    /// Returns the entry of an operator call. The calls must be asked for in their order.
    const OperationReport* next(const Step& step)
    {
        Place* place = placeOf(step);
        return place && place->taken < place->entries.size() ? place->entries[place->taken++] : nullptr;
    }

    /// Returns an entry that shows an overflow in the casts of a boundary, or null.
    const OperationReport* overflowingCast(const Step& step)
    {
        const Place* place = placeOf(step);
        if (!place)
            return nullptr;
        const auto found = std::ranges::find_if(place->entries, [](auto entry) { return entry->overflow > 0; });
        return found == place->entries.end() ? nullptr : *found;
    }

private:
    struct Place {
        std::vector<const OperationReport*> entries;
        std::size_t taken = 0;
    };

    Place* placeOf(const Step& step)
    {
        const auto found = m_places.find({m_tree.modules()[step.module].path, step.operatorName(), step.source});
        return found == m_places.end() ? nullptr : &found->second;
    }

    const ModuleTree& m_tree;
    std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Place> m_places;
};

/// A report keeps no signs, so an attention mask shows only by its magnitude: the very largest of its dtype.
bool holdsMask(const OperationReport& operation)
{
    return operation.overflow == 0 &&
           (std::max(operation.absMax, operation.referenceAbsMax) >= -kMaskedBelow ||
            (isPlanDType(operation.dtype) && operation.absMax >= limitsOf(operation.dtype).largest));
}

/// Returns the paths of the modules whose overflows leave the module's result right.
std::set<std::string> harmlessOverflowsIn(const RunReport& report)
{
    std::set<std::string> paths;
    for (const Finding& finding : report.findings) {
        if (finding.kind == FindingKind::Overflow && finding.severity == Severity::Note)
            std::ranges::copy(finding.modules(), std::inserter(paths, paths.end()));
    }
    return paths;
}

} // namespace

void RunMarks::Figures::add(const Figures& other)
{
    peak = std::max(peak, other.peak);
    otherDTypes.insert(other.otherDTypes.begin(), other.otherDTypes.end());
    if (other.headroom)
        headroom = std::min(headroom.value_or(HUGE_VAL), *other.headroom);
}

RunMarks::RunMarks(const ModelFlow& flow, const RunReport& report)
{
    if (report.modules.size() != flow.tree().modules().size())
        return;
    addModules(flow.tree(), report);
    addSteps(flow, report);
    findPath(flow, report);
    findCause(flow, report);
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

void RunMarks::addSteps(const ModelFlow& flow, const RunReport& report)
{
    const Program& program = flow.program();
    OperationFinder finder(flow.tree(), report);
    m_steps.resize(program.steps.size());
    m_values.resize(program.slots.size());
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        if (!step.operation) {
            const bool enters = step.kind == Step::Kind::Enter;
            const DType from = report.modules[enters ? step.caller : step.module].dtype;
            const DType to = report.modules[enters ? step.module : step.caller].dtype;
            const OperationReport* cast = finder.overflowingCast(step);
            m_steps[index].overflows = cast && cast->dtype == to;
            for (std::size_t i = 0; i < step.results.size(); ++i) {
                const ValueMarks& before = m_values[step.operands[i]];
                m_values[step.results[i]] = {before.magnitude, from == to ? before.dtype : to};
            }
            continue;
        }
        if (!flow.makesFloats(index))
            continue;
        ValueMarks value;
        if (const OperationReport* entry = finder.next(step); entry && !holdsMask(*entry)) {
            value = {std::max(entry->referenceAbsMax, entry->absMax).value_or(0), entry->dtype};
            m_steps[index] = {{entry->absMax}, entry->overflow > 0};
            if (entry->dtype != report.modules[step.module].dtype)
                m_steps[index].figures.otherDTypes = {entry->dtype};
            if (entry->overflow > 0)
                m_steps[index].figures.headroom = 0;
            else if (entry->absMax > 0 && isPlanDType(entry->dtype))
                m_steps[index].figures.headroom = limitsOf(entry->dtype).largest / *entry->absMax;
        }
        for (const std::size_t slot : step.results)
            m_values[slot] = value;
    }
}

Carriers RunMarks::carriersBeyond(const Program& program, std::vector<std::size_t> starts, DType dtype) const
{
    const double limit = limitsOf(dtype).largest / kLeastHeadroom;
    return carriersOf(program, std::move(starts), [&](std::size_t step) {
        return m_steps[step].overflows || m_values[program.steps[step].results[0]].magnitude > limit;
    });
}

void RunMarks::findPath(const ModelFlow& flow, const RunReport& report)
{
    const Program& program = flow.program();
    const std::set<std::string> harmless = harmlessOverflowsIn(report);
    std::vector<std::size_t> overflowing;
    std::vector<std::size_t> held;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        if (step.results.empty())
            continue;
        const ValueMarks& value = m_values[step.results[0]];
        if (m_steps[index].overflows && !harmless.contains(flow.tree().modules()[step.module].path)) {
            if (overflowing.empty() && isPlanDType(value.dtype))
                m_narrow = value.dtype;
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
    Carriers carriers = carriersBeyond(program, m_path == Path::Overflows ? overflowing : held, m_narrow);
    m_pathSteps = std::move(carriers.steps);
    m_pathSlots = std::move(carriers.slots);
}

void RunMarks::findCause(const ModelFlow& flow, const RunReport& report)
{
    const Finding* finding = report.firstCause();
    if (!finding || (finding->module.empty() && finding->op.empty()))
        return;
    m_cause = flow.tree().findModule(finding->module);
    if (!m_cause)
        return;
    const std::vector<Step>& steps = flow.program().steps;
    for (std::size_t index = 0; index < steps.size(); ++index) {
        const Step& step = steps[index];
        if (step.module == *m_cause && step.operatorName() == finding->op && step.source == finding->source &&
            (!m_causeStep || (!overflowsAt(*m_causeStep) && overflowsAt(index))))
            m_causeStep = index;
    }

    // A module's inside explains nothing about its place, unless it calls other modules.
    const bool showsOwnCode = flow.hasLevel(*m_cause) && m_causeStep && steps[*m_causeStep].operation &&
                              !flow.tree().modules()[*m_cause].children.empty();
    m_causeLevel = showsOwnCode ? *m_cause : flow.levelAbove(*m_cause);
    if (m_path != Path::Overflows || !m_causeStep || !overflowsAt(*m_causeStep))
        return;
    const std::set<std::size_t> path = carriersBeyond(flow.program(), {*m_causeStep}, m_narrow).steps;
    while (m_causeLevel != ModuleTree::kRoot) {
        const ModelFlow::CallSteps call = flow.firstCall(m_causeLevel).value();
        if (call.entry < *path.begin() && *path.rbegin() < call.exit)
            break;
        m_causeLevel = flow.levelAbove(m_causeLevel);
    }
}

bool RunMarks::carries(std::size_t first, std::size_t last) const
{
    const auto step = m_pathSteps.lower_bound(first);
    return step != m_pathSteps.end() && *step <= last;
}

} // namespace halfwise
