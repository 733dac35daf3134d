#pragma once

// A chain of modules with elementwise operations, and its measurements under a plan, with no engine.

#include "core/analysis/Analysis.h"
#include "core/numeric/Convert.h"

namespace halfwise::test {

struct ToyOperation {
    std::string name; ///< The operator, which also stands for its source line.
    std::function<double(double x, double weight)> compute;
    std::vector<float> weight; ///< If not empty, the module gets this tensor, and `compute` its first value.
    bool makesIntegers = false;
};

struct ToyLayer {
    std::string path;
    std::vector<ToyOperation> operations;
};

inline ToyOperation toyFunction(std::string name, const std::function<double(double)>& compute)
{
    return {std::move(name), [compute](double x, double /*weight*/) { return compute(x); }};
}

inline ToyOperation timesWeight(float weight, std::size_t weightCount = 1)
{
    return {"linear", std::multiplies(), std::vector(weightCount, weight)};
}

/// A captured model whose root takes the input "x" and calls each layer in turn.
class ToyModel
{
public:
    explicit ToyModel(const std::vector<ToyLayer>& layers)
    {
        const auto checkpoint = std::make_shared<Checkpoint>();
        checkpoint->modules = {{"", "Chain"}};
        checkpoint->inputs = {"x"};
        checkpoint->hasGraph = true;
        Trace& trace = graph.traces.emplace_back();
        const auto enter = [&](std::size_t module, std::size_t parent, ValueId& value) {
            const std::size_t call = trace.addCall(module, parent);
            trace.calls[call].key = call;
            value = trace.addCrossing(call, Value::Origin::Argument, value, {0}, "model.py:call");
            return call;
        };
        ValueId value = trace.addValue({Value::Origin::Input, 0});
        const std::size_t root = enter(ModuleTree::kRoot, Trace::kOutside, value);
        for (const ToyLayer& layer : layers) {
            const std::size_t call = enter(checkpoint->modules.size(), root, value);
            checkpoint->modules.push_back({layer.path, "Layer"});
            for (const ToyOperation& toy : layer.operations) {
                Operation operation{.target = toy.name, .operands = {value}, .source = "model.py:" + toy.name};
                if (!toy.weight.empty()) {
                    operation.operands.push_back(trace.addValue({Value::Origin::Weight, checkpoint->tensors.size()}));
                    const auto values = std::make_shared<std::vector<float>>(toy.weight);
                    checkpoint->tensors.push_back(
                        {layer.path + ".weight",
                         {DType::Fp32, {std::ssize(*values)}, {1}, std::as_bytes(std::span(*values)), values}});
                }
                value = trace.addValue({Value::Origin::Operation, m_operations.size(), call});
                operation.results = {value};
                trace.calls[call].items.push_back({false, m_operations.size()});
                trace.operations.push_back(operation);
                m_operations.push_back(toy);
            }
            value = trace.addCrossing(call, Value::Origin::Result, value, {0}, "model.py:call");
        }
        trace.outputs = {trace.addCrossing(root, Value::Origin::Result, value, {0}, "model.py:call")};
        trace.outputNames = {"output"};
        graph.tree = std::make_shared<ModuleTree>(checkpoint);
        graph.forms = {{}};
        graph.batches = {{0, {{"x"}}}};
    }

    const ToyOperation& operationAt(const Step& step) const
    {
        return m_operations.at(static_cast<std::size_t>(step.operation - graph.traces[0].operations.data()));
    }

    Graph graph;

private:
    std::vector<ToyOperation> m_operations;
};

using ToyValues = std::vector<double>;

inline ToyValues roundedTo(DType dtype, ToyValues values)
{
    if (isPlanDType(dtype)) {
        std::vector<std::uint64_t> bytes(values.size());
        convertValues(DType::Fp64, values.data(), dtype, bytes.data(), values.size());
        convertValues(dtype, bytes.data(), DType::Fp64, values.data(), values.size());
    }
    return values;
}

inline double distanceBetween(const ToyValues& values, const ToyValues& reference)
{
    double squares = 0;
    double referenceSquares = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
        if (std::isfinite(reference[i])) {
            squares += std::isfinite(values[i]) ? std::pow(values[i] - reference[i], 2) : HUGE_VAL;
            referenceSquares += std::pow(reference[i], 2);
        }
    }
    return squares == 0 ? 0 : std::sqrt(squares / referenceSquares);
}

/// One pass of a toy model. Every plan gives the same steps and slots, and each step has one result.
struct ToyPass {
    ToyPass(const ToyModel& model, const Plan& plan, const ToyValues& input)
        : resolution(resolve(plan, *model.graph.tree)), program(Program::link(model.graph, 0, plan, true)),
          weightOverflows(resolution.tensors.size())
    {
        DType dtype = DType::Fp32;
        for (const Step& step : program.steps) {
            const ToyValues& operand = results.empty() ? input : results.back();
            ToyValues exact = operand;
            StepMeasurement& measured = steps.emplace_back();
            StepDiagnosis& diagnosis = measured.diagnosis.emplace();
            const DType before = dtype;
            if (step.operation) {
                const ToyOperation& toy = model.operationAt(step);
                double weight = 0;
                if (!toy.weight.empty()) {
                    const std::size_t tensor = program.slots[step.operands[1]].index;
                    weight = roundedTo(resolution.tensors[tensor], {toy.weight[0]})[0];
                    weightOverflows[tensor] = std::isinf(weight) ? toy.weight.size() : 0;
                }
                for (double& value : exact)
                    value = toy.compute(value, weight);
                dtype = toy.makesIntegers ? DType::Int64 : resolution.dtypeOf(step.module);
                diagnosis.finiteOperands = std::isfinite(weight);
                measured.computes = true;
            } else if (isPlanDType(dtype)) {
                dtype = step.passages[0].cast.value_or(dtype);
            }
            ToyValues rounded = roundedTo(dtype, exact);
            if (isPlanDType(dtype) && (step.operation || dtype != before)) {
                measured.dtype = dtype;
                diagnose(measured, diagnosis, operand, exact, rounded);
            }
            results.push_back(std::move(rounded));
            isFloating.push_back(isPlanDType(dtype));
        }
    }

    /// Returns the distance of each step's floating result from that of another pass.
    std::map<std::size_t, double> errorsAgainst(const ToyPass& reference) const
    {
        std::map<std::size_t, double> errors;
        for (std::size_t step = 0; step < results.size(); ++step) {
            if (isFloating[step])
                errors[step] = distanceBetween(results[step], reference.results[step]);
        }
        return errors;
    }

    Resolution resolution;
    Program program;
    std::vector<std::uint64_t> weightOverflows;
    PassMeasurement steps;
    std::vector<ToyValues> results; ///< One for each step.
    std::vector<bool> isFloating;

private:
    static void diagnose(StepMeasurement& measured, StepDiagnosis& diagnosis, const ToyValues& operand,
                         const ToyValues& exact, const ToyValues& rounded)
    {
        ToyValues unflushed = exact;
        for (std::size_t i = 0; i < exact.size(); ++i) {
            measured.results.add(rounded[i]);
            diagnosis.finiteOperands = diagnosis.finiteOperands && std::isfinite(operand[i]);
            diagnosis.nanOperands = diagnosis.nanOperands || std::isnan(operand[i]);
            if (!std::isfinite(exact[i]))
                continue;
            diagnosis.peak = std::max(diagnosis.peak, std::abs(exact[i]));
            diagnosis.roundedToInfinity += std::isinf(rounded[i]) ? 1 : 0;
            diagnosis.flushedToZero += rounded[i] == 0 && exact[i] != 0 ? 1 : 0;
            unflushed[i] = rounded[i] == 0 ? 0 : exact[i];
        }
        diagnosis.flushedShare = distanceBetween(unflushed, exact);
    }
};

/// One batch of a toy model under a plan, measured against fp32. A test may change the measurements before `addTo`.
struct ToyBatch {
    ToyBatch(const ToyModel& toy, const Plan& plan, const ToyValues& values)
        : model(toy), input(values), planned(toy, plan, values), reference(toy, {}, values),
          counterparts(planned.program.counterpartsIn(reference.program))
    {
        const std::map<std::size_t, double> errors = planned.errorsAgainst(reference);
        for (std::size_t index = 0; index < planned.steps.size(); ++index) {
            const Step& step = planned.program.steps[index];
            if (!step.operation && planned.isFloating[index])
                planned.steps[index].error = errors.at(index);
            else if (step.operation && toy.operationAt(step).makesIntegers)
                inference.choices.push_back({index, step.results[0], ChoiceKind::Index, integersAt(index)});
        }
        while (storages.size() < planned.program.slots.size())
            storages.push_back(storages.size());
        if (const StepMeasurement& entry = planned.steps[0]; errors.at(0) > 0 && entry.diagnosis)
            inference.casts.push_back({"x", planned.program.steps[0].operands[0], entry.dtype, input.size(),
                                       errors.at(0), entry.diagnosis->roundedToInfinity,
                                       entry.diagnosis->flushedShare});

        const std::size_t last = planned.steps.size() - 1;
        const auto invalidIn = [](const ToyPass& pass) {
            return static_cast<std::uint64_t>(
                std::ranges::count_if(pass.results.back(), [](double x) { return !std::isfinite(x); }));
        };
        MeasuredOutput& output = inference.outputs.emplace_back();
        output = {.values = input.size(),
                  .finite = invalidIn(planned) == 0,
                  .referenceIsFinite = invalidIn(reference) == 0,
                  .invalid = invalidIn(planned),
                  .referenceInvalid = invalidIn(reference)};
        if (!planned.isFloating[last])
            output.integers = integersAt(last);
        else
            output.error = errors.at(last);
    }

    MeasuredPass pass()
    {
        inference.inputs = &model.graph.batches[0].inputs;
        inference.storages = &storages;
        const MeasuredOutput& output = inference.outputs[0];
        return {planned.program,  planned.steps, &reference.program,
                &reference.steps, &counterparts, !output.finite && output.referenceIsFinite,
                DType::Fp32,      &inference};
    }

    void addTo(Analysis& analysis)
    {
        const auto errorsFromInput = [&](const InputCast& cast, std::size_t /*lastStep*/) {
            return ToyPass(model, {}, roundedTo(cast.dtype, input)).errorsAgainst(reference);
        };
        analysis.add(
            pass(), harmlessCalls, [&](const auto& /*calls*/) { return planned.errorsAgainst(reference); },
            errorsFromInput);
    }

    /// Returns the index of the first step that calls an operator.
    std::size_t stepOf(std::string_view name) const
    {
        const auto& steps = planned.program.steps;
        return static_cast<std::size_t>(std::ranges::find(steps, name, &Step::operatorName) - steps.begin());
    }

    IntegerDifference integersAt(std::size_t step) const
    {
        IntegerDifference difference{.total = input.size()};
        for (std::size_t i = 0; i < input.size(); ++i)
            difference.changed += planned.results[step][i] != reference.results[step][i] ? 1 : 0;
        return difference;
    }

    const ToyModel& model;
    ToyValues input;
    ToyPass planned;
    ToyPass reference;
    Counterparts counterparts;
    std::vector<std::size_t> storages;
    InferenceMeasurement inference;
    std::set<std::size_t> harmlessCalls;
};

} // namespace halfwise::test
