#include "core/report/OperationLog.h"

#include <nlohmann/json.hpp>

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
        operation.underflow += measured.look ? measured.look->flushedToZero : 0;
        raise(operation.absMax, measured.results);
        if (const StepMeasurement* reference = pass.referenceOf(index))
            raise(operation.referenceAbsMax, reference->results);
    }
}

std::string OperationReport::line() const
{
    std::string text = source.substr(source.rfind('/') + 1) + (code.empty() ? "" : "  ");
    for (const char c : code) {
        if ((c != ' ' && c != '\n') || !text.ends_with(' '))
            text += c == '\n' ? ' ' : c;
    }
    return text;
}

OrderedJson OperationReport::toJson() const
{
    return {{"module", module},
            {"op", op},
            {"source", source},
            {"code", code},
            {"dtype", dtypeName(dtype)},
            {"values", values},
            {"abs_max", numberToJson(absMax)},
            {"reference_abs_max", numberToJson(referenceAbsMax)},
            {"inf", infinities},
            {"nan", nans},
            {"overflow", overflow},
            {"underflow", underflow}};
}

OperationReport OperationReport::fromJson(const Json& json)
{
    return {json.at("module"),
            json.at("op"),
            json.at("source"),
            json.at("code"),
            dtypeFromName(json.at("dtype").get<std::string>()).value_or(DType::Fp32),
            json.at("values"),
            numberFromJson(json.at("abs_max")),
            numberFromJson(json.at("reference_abs_max")),
            json.at("inf"),
            json.at("nan"),
            json.at("overflow"),
            json.at("underflow")};
}

} // namespace halfwise
