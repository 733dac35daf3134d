#include "core/analysis/ModuleStatistics.h"

#include "core/numeric/Deviation.h"

#include <algorithm>

namespace halfwise {
namespace {

void addHeadroom(ModuleReport& module, const StepMeasurement& step)
{
    const double peak = peakWithoutMasks(step.results, step.dtype);
    if (step.results.finite() > 0 && bitWidth(step.dtype) <= bitWidth(module.dtype))
        module.peak = std::max(module.peak.value_or(0), peak);
    if (module.overflow > 0)
        module.headroom = 0;
    else if (peak > 0)
        module.headroom = std::min(module.headroom.value_or(HUGE_VAL), limitsOf(step.dtype).largest / peak);
}

} // namespace

ModuleStatistics::ModuleStatistics(const ModuleTree& tree, const Resolution& resolution)
    : m_results(tree.modules().size())
{
    for (std::size_t index = 0; index < tree.modules().size(); ++index) {
        m_modules.push_back({tree.modules()[index].path, tree.modules()[index].type, resolution.dtypeOf(index)});
        if (const Precision precision = resolution.precisionOf(tree, index); precision.format())
            m_modules.back().format = precision;
    }
}

void ModuleStatistics::add(const MeasuredPass& pass)
{
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const StepMeasurement& measured = pass.steps[index];
        const Step& step = pass.program.steps[index];
        ModuleReport& report = m_modules[step.module];
        std::optional<double>& error = step.kind == Step::Kind::Leave ? report.error : report.inheritedError;
        error = worseError(error, measured.error);
        report.ownError = worseError(report.ownError, measured.ownError);
        if (measured.results.count == 0)
            continue;
        if (!report.order)
            report.order = m_modulesSeen++;
        // The cast back to the caller's dtype holds the same values as the module's result.
        const bool isCopy =
            step.kind == Step::Kind::Leave && measured.results.absMax() <= limitsOf(report.dtype).largest;
        m_results[step.module][isCopy ? report.dtype : measured.dtype].merge(measured.results);
        report.overflow += pass.overflowsAt(index);
        report.underflow += measured.diagnosis ? measured.diagnosis->flushedToZero : 0;
        addHeadroom(report, measured);
    }
    for (std::size_t index = 0; pass.referenceSteps && index < pass.referenceSteps->size(); ++index) {
        const Statistics& results = (*pass.referenceSteps)[index].results;
        auto& largest = m_modules[pass.referenceProgram->steps[index].module].referenceAbsMax;
        if (results.finite() > 0)
            largest = std::max(largest.value_or(0), results.absMax());
    }
}

std::vector<ModuleReport> ModuleStatistics::modules() const
{
    std::vector<ModuleReport> modules = m_modules;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        ModuleReport& module = modules[index];
        Statistics results;
        for (const auto& [dtype, part] : m_results[index]) {
            results.merge(part);
            if (part.finite() > part.zeros)
                module.ranges.push_back({dtype, part.smallest, part.absMax(), part.rms()});
        }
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
