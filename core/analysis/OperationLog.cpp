#include "core/analysis/OperationLog.h"

namespace halfwise {

void OperationLog::add(const ModuleTree& tree, const MeasuredPass& pass)
{
    const auto raise = [](std::optional<double>& largest, const Statistics& results) {
        if (results.finite() > 0)
            largest = std::max(largest.value_or(0), results.absMax());
    };
    const auto placeOf = [](const Step& step) { return Place{step.module, step.operatorName(), step.source}; };
    std::map<Place, std::size_t> lastMeasured;
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        if (pass.steps[index].results.count > 0)
            lastMeasured[placeOf(pass.program.steps[index])] = index;
    }
    std::map<Place, std::size_t> seen;
    for (std::size_t index = 0; index < pass.steps.size(); ++index) {
        const Step& step = pass.program.steps[index];
        const StepMeasurement& measured = pass.steps[index];
        const Place place = placeOf(step);
        // A call that has nothing to measure, such as one on an empty tensor, gets an entry with no values if a later
        // call of its place has some. So the n-th entry of a place is always its n-th call.
        if (const auto last = lastMeasured.find(place); last == lastMeasured.end() || index > last->second)
            continue;
        std::vector<std::size_t>& calls = m_calls[place];
        const std::size_t call = seen[place]++;
        if (call == calls.size()) {
            calls.push_back(m_operations.size());
            m_operations.push_back({tree.modules()[step.module].path, std::string(step.operatorName()),
                                    std::string(step.source),
                                    step.operation && step.operation->site ? step.operation->site->text : ""});
        }
        if (measured.results.count == 0)
            continue;
        OperationReport& operation = m_operations[calls[call]];
        if (operation.values == 0)
            operation.dtype = measured.dtype;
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
