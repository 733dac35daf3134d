#include "core/report/Analysis.h"

#include "core/base/Text.h"
#include "core/numeric/Deviation.h"
#include "core/report/Replacement.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfwise {
namespace {

std::string actor(std::string_view op)
{
    return op == "cast" ? "The cast at its boundary" : std::string(op);
}

std::string overflowMessage(const Finding& finding, DType dtype, double peak)
{
    const double limit = limitsOf(dtype).largest;
    std::string message =
        peak > limit ? fmt::format("{} reaches {}, and {} ends at {}.", actor(finding.op), formatNumber(peak),
                                   dtypeName(dtype), formatNumber(limit))
                     : fmt::format("{} makes infinity from finite {} values.", actor(finding.op), dtypeName(dtype));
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

/// A mask is written as a huge negative number, or as the dtype's very lowest.
double peakWithoutMasks(const StepMeasurement& step)
{
    const Statistics& results = step.results;
    const bool masks = results.min <= std::max(-limitsOf(step.dtype).largest, kMaskedBelow);
    return masks ? std::max(results.max, 0.0) : results.absMax();
}

void addHeadroom(ModuleReport& module, const StepMeasurement& step)
{
    const double peak = peakWithoutMasks(step);
    if (step.results.finite() > 0 && bitWidth(step.dtype) <= bitWidth(module.dtype))
        module.peak = std::max(module.peak.value_or(0), peak);
    if (module.overflow > 0)
        module.headroom = 0;
    else if (peak > 0)
        module.headroom = std::min(module.headroom.value_or(HUGE_VAL), limitsOf(step.dtype).largest / peak);
}

} // namespace

Analysis::Analysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows)
    : m_tree(tree), m_resolution(resolution), m_weightOverflows(std::move(weightOverflows)),
      m_results(tree.modules().size())
{
    for (std::size_t index = 0; index < tree.modules().size(); ++index)
        m_modules.push_back({tree.modules()[index].path, tree.modules()[index].type, resolution.modules[index]});
}

void Analysis::add(const MeasuredPass& pass, const std::set<std::size_t>& harmless, const ErrorsWithin& errorsWithin)
{
    measureModules(pass);

    // A value is spoilt if it descends from an error. What goes wrong with such a value is no new cause.
    std::vector<bool> spoilt(pass.program.slots.size());
    std::vector<bool> explained(pass.steps.size());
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
        for (std::size_t i = 0; i < step.results.size(); ++i)
            spoilt[step.results[i]] = made || (step.operation ? inherited : spoilt[step.operands[i]]);
    }

    if (const std::vector<LossyCall> lossy = findLossyCalls(pass, m_resolution, explained); !lossy.empty()) {
        const std::map<std::size_t, double> errors = errorsWithin(lossy);
        for (const LossyCall& call : lossy)
            addPrecisionLoss(pass, call, worstStep(pass.program, call, errors));
    }

    // Whatever else is missed, such outputs must never pass for safe.
    const auto isError = [](const Entry& entry) { return entry.finding.severity == Severity::Error; };
    if (pass.spoilsOutputs && pass.referenceSteps && std::none_of(m_entries.begin(), m_entries.end(), isError))
        m_entries.push_back(
            {{"nan",
              Severity::Error,
              {},
              {},
              0,
              {},
              "The outputs hold inf or NaN and the reference's do not, though no one operation was seen to cause it."},
             pass.steps.size()});
}

void Analysis::measureModules(const MeasuredPass& pass)
{
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const StepMeasurement& measured = pass.steps[index];
        const std::size_t module = pass.program.steps[index].module;
        ModuleReport& report = m_modules[module];
        std::optional<double>& error =
            pass.program.steps[index].kind == Step::Kind::Leave ? report.error : report.inheritedError;
        error = worseError(error, measured.error);
        report.ownError = worseError(report.ownError, measured.ownError);
        if (measured.results.count == 0)
            continue;
        if (!report.order)
            report.order = m_modulesSeen++;
        m_results[module].merge(measured.results);
        report.overflow += pass.overflowsAt(index);
        report.underflow += measured.look ? measured.look->flushedToZero : 0;
        addHeadroom(report, measured);
    }
    for (std::size_t index = 0; pass.referenceSteps && index < pass.referenceSteps->size(); ++index) {
        const Statistics& results = (*pass.referenceSteps)[index].results;
        auto& largest = m_modules[pass.referenceProgram->steps[index].module].referenceAbsMax;
        if (results.finite() > 0)
            largest = std::max(largest.value_or(0), results.absMax());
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
    const std::string& owner = m_modules[m_tree.ownerOf(tensor)].path;
    m_entries.push_back(
        {{"weight_overflow", Severity::Error, owner, "cast", count, std::string(source), message}, step});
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
    Entry& entry =
        entryFor("overflow", harmless ? Severity::Note : Severity::Error, step, index, count, inherited || harmless);
    if (entry.finding.module == m_modules[step.module].path) {
        entry.dtype = pass.steps[index].dtype;
        entry.extreme = std::max(entry.extreme, look->peak);
    }
    if (!harmless)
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
    Finding& finding = entryFor("nan", Severity::Error, step, index, measured.results.nans, false).finding;
    finding.message =
        fmt::format("{} makes NaN from {} {} values, as 0 / 0 or inf - inf do.", actor(step.operatorName()),
                    measured.look->finiteOperands ? "finite" : "infinite", dtypeName(measured.dtype));
    finding.edits.merge(advisor(pass).forOwnCode(index));
    return true;
}

bool Analysis::addWarnings(const MeasuredPass& pass, std::size_t index, bool inherited)
{
    const Step& step = pass.program.steps[index];
    const StepMeasurement& measured = pass.steps[index];
    const auto warn = [&](std::string_view kind, std::uint64_t count, std::string message, Edits edits) -> Finding& {
        Finding& finding = entryFor(kind, Severity::Warning, step, index, count, step.isInModelsOwnCode()).finding;
        if (finding.module == m_modules[step.module].path)
            finding.message = std::move(message);
        finding.edits.merge(edits);
        return finding;
    };

    for (const Repair& repair : measured.repairs) {
        repair.addTo(m_repairs, step, m_tree);
        if (!repair.isFinding)
            continue;
        Finding& finding = warn(repair.kindName(), measured.results.count > 0 ? measured.results.count : repair.values,
                                repairMessage(repair), advisor(pass).forRepair(index, repair));
        finding.device = repair.device;
        if (finding.replacement.empty())
            finding.replacement = replacementFor(step, repair);
    }
    if (inherited)
        return false;
    if (measured.guardFailed)
        warn("path_changed", 1,
             "The model's code would take another branch here than the captured one, which this run still follows.",
             advisor(pass).forOwnCode(index));
    const bool flushes = measured.look && measured.look->flushedShare > kNotableFlushedShare;
    if (flushes)
        warn("underflow", measured.look->flushedToZero,
             fmt::format("{} flushes values to zero that held {}% of its result's norm. {} begins at {}.",
                         actor(step.operatorName()), formatNumber(measured.look->flushedShare * 100),
                         dtypeName(measured.dtype), formatNumber(limitsOf(measured.dtype).smallestSubnormal, 2)),
             advisor(pass).forUnderflow(index));
    return flushes || measured.guardFailed;
}

void Analysis::addPrecisionLoss(const MeasuredPass& pass, const LossyCall& call, std::size_t blamed)
{
    Step place = pass.program.steps[blamed];
    place.module = pass.program.steps[call.leave].module;
    const std::string& path = m_modules[place.module].path;
    // The worst operation of a deep module can differ from batch to batch, and it is one loss all the same.
    const auto known = std::find_if(m_entries.begin(), m_entries.end(), [&](const Entry& entry) {
        return entry.finding.kind == "precision_loss" && entry.finding.module == path;
    });
    const std::uint64_t count = pass.steps[blamed].results.count;
    if (known != m_entries.end())
        known->finding.count += count;
    Entry& entry =
        known != m_entries.end() ? *known : entryFor("precision_loss", Severity::Warning, place, blamed, count, true);
    if (entry.finding.module == path && call.error > entry.extreme) {
        entry.extreme = call.error;
        const std::string inputs = call.inputError == 0 ? "exact" : formatNumber(call.inputError * 100, 2) + "% off";
        entry.finding.message =
            fmt::format("Its result is {}% off where its inputs are {}: {} has too few digits for it, and the error "
                        "grows most at {}.",
                        formatNumber(call.error * 100, 2), inputs, dtypeName(call.dtype), entry.finding.op);
    }
    if (const auto wider = widerThan(call.dtype); wider && !place.autocast)
        entry.finding.edits.insert({Edit::Reach::Subtree, std::max(*wider, m_resolution.modules[place.module]), path});
}

Analysis::Entry& Analysis::entryFor(std::string_view kind, Severity severity, const Step& step, std::size_t index,
                                    std::uint64_t count, bool spreads)
{
    const std::string& module = m_modules[step.module].path;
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
        const Finding finding{std::string(kind),        severity, module, std::string(step.operatorName()), 0,
                              std::string(step.source), {}};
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
    for (std::size_t tensor = 0; tensor < m_weightOverflows.size(); ++tensor) {
        if (m_weightOverflows[tensor] > 0) // one that no step reads would still spoil the export
            addWeightOverflow(tensor, std::numeric_limits<std::size_t>::max(), {});
    }
    std::stable_sort(m_entries.begin(), m_entries.end(),
                     [](const Entry& a, const Entry& b) { return a.step < b.step; });
    for (Entry& entry : m_entries) {
        if (entry.finding.kind == "overflow")
            entry.finding.message = overflowMessage(entry.finding, entry.dtype, entry.extreme);
        entry.finding.message += entry.finding.spread();
        report.findings.push_back(std::move(entry.finding));
    }
    report.repairs = std::move(m_repairs);
    report.modules = modules();
}

std::vector<ModuleReport> Analysis::modules() const
{
    std::vector<ModuleReport> modules = m_modules;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const Statistics& results = m_results[index];
        ModuleReport& module = modules[index];
        module.infinities = results.infinities;
        module.nans = results.nans;
        module.values = results.count;
        module.exponents = ExponentHistogram::of(results.exponents);
        if (results.finite() > 0) {
            module.absMax = results.absMax();
            module.rms = results.rms();
        }
        if (results.finite() > results.zeros)
            module.absMin = results.smallest;
    }
    return modules;
}

} // namespace halfwise
