#include "core/engine/measure/HarmCheck.h"

#include "core/engine/measure/Comparison.h"

namespace halfwise {
namespace {

using Results = Executor::Passed;

/// What a call does in fp32: its results, and its writes to its arguments.
struct WideCall {
    struct Argument {
        at::Tensor planned;
        std::int64_t version; ///< of `planned`, before the call
        at::Tensor wide;
    };

    Results results;
    std::vector<Argument> arguments;
};

/// `fork` stands just before the call. It has the call's other values, such as those kept in attributes.
WideCall runAgainWide(Executor fork, Executor& planned, std::size_t leave)
{
    WideCall call;
    const Step& given = planned.program().steps[planned.position()];
    const Step& wanted = fork.program().steps[fork.position()];
    for (std::size_t i = 0; i < wanted.passages.size(); ++i) {
        for (std::size_t j = 0; j < given.passages.size(); ++j) {
            const c10::IValue& argument = planned.slot(given.operands[j]);
            if (given.passages[j].position != wanted.passages[i].position || !argument.isTensor())
                continue;
            const at::Tensor& tensor = argument.toTensor();
            const bool half = isHalf(dtypeOf(tensor.scalar_type()));
            call.arguments.push_back({tensor, tensor._version(), half ? tensor.to(at::kFloat) : tensor.clone()});
            fork.slot(wanted.operands[i]) = call.arguments.back().wide;
        }
    }
    fork.runUntil(leave + 1, nullptr);
    call.results = fork.passed();
    return call;
}

bool agree(const Results& planned, const WideCall& call, bool allowMasks)
{
    for (const WideCall::Argument& argument : call.arguments) {
        if (argument.planned._version() != argument.version &&
            !agreesValueByValue(argument.planned, argument.wide, allowMasks))
            return false;
    }
    const Results& wide = call.results;
    return !planned.empty() && std::all_of(planned.begin(), planned.end(), [&](const auto& result) {
        const auto counterpart = wide.find(result.first);
        return counterpart == wide.end() || agreesValueByValue(result.second, counterpart->second, allowMasks);
    });
}

} // namespace

std::set<std::size_t> findHarmlessCalls(Executor planned, Executor wide, const std::set<std::size_t>& calls,
                                        bool allowMasks)
{
    const std::vector<Step>& steps = planned.program().steps;
    const Counterparts counterparts = planned.program().counterpartsIn(wide.program());
    std::map<std::size_t, std::size_t> wideLeaves;
    for (std::size_t index = 0; index < wide.program().steps.size(); ++index)
        wideLeaves[wide.program().steps[index].call] = index; // a call's last step is the one that leaves it

    std::map<std::size_t, WideCall> expected;
    std::set<std::size_t> harmless;
    for (std::size_t index = 0; index < steps.size(); ++index) {
        const Step& step = steps[index];
        const std::optional<std::size_t> counterpart = counterparts[index];
        if (step.operation || !calls.contains(step.call) || !counterpart)
            continue;
        if (step.kind == Step::Kind::Enter && *counterpart >= wide.position()) {
            planned.runUntil(index, nullptr);
            wide.runUntil(*counterpart, nullptr);
            expected[step.call] = runAgainWide(wide, planned, wideLeaves[step.call]);
        } else if (const auto results = expected.extract(step.call)) {
            planned.runUntil(index + 1, nullptr);
            if (agree(planned.passed(), results.mapped(), allowMasks))
                harmless.insert(step.call);
        }
    }
    return harmless;
}

} // namespace halfwise
