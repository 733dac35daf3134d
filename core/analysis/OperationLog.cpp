#include "core/analysis/OperationLog.h"

namespace halfwise {

void OperationLog::add(const ModuleTree& tree, const MeasuredPass& pass)
{
    const auto raise = [](std::optional<double>& largest, const Statistics& results) {
        if (results.finite() > 0)
            largest = std::max(largest.value_or(0), results.absMax());
    };
    std::map<Place, std::size_t> seen;
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        const StepMeasurement& measured = pass.steps[index];
        if (measured.results.count == 0)
            continue;
        const Place place{step.module, step.operatorName(), step.source};
        std::vector<std::size_t>& calls = m_calls[place];
        const std::size_t call = seen[place]++;
        if (call == calls.size()) {
            calls.push_back(m_operations.size());
            m_operations.push_back(
                {tree.modules()[step.module].path, std::string(step.operatorName()), std::string(step.source),
                 step.operation && step.operation->site ? step.operation->site->text : "", measured.dtype});
        }
        OperationReport& operation = m_operations[calls[call]];
        operation.values += measured.results.count;
        operation.infinities += measured.results.infinities;
        operation.nans += measured.results.nans;
        operation.overflow += pass.overflowsAt(index);
        operation.underflow += measured.diagnosis ? measured.diagnosis->flushedToZero : 0;
        raise(operation.absMax, measured.results);
        if (const StepMeasurement* reference = pass.referenceOf(index))
            raise(operation.referenceAbsMax, reference->results);
    }
}

} // namespace halfwise
