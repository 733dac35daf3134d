#include "core/engine/measure/ClassScores.h"

#include <numeric>

namespace halfwise {
namespace {

/// For each slot, the one in which its values were computed, and the one in which they got their shape.
struct Sources {
    std::vector<std::size_t> values;
    std::vector<std::size_t> shape;
    std::vector<std::string_view> makers;

    explicit Sources(const CompiledProgram& compiled) : values(compiled.program.slots.size()), makers(values.size())
    {
        std::iota(values.begin(), values.end(), 0);
        shape = values;
        for (std::size_t index = 0; index < compiled.program.steps.size(); ++index) {
            const Step& step = compiled.program.steps[index];
            const Instruction* instruction = compiled.instructions[index].get();
            const bool keepsShape = !instruction || instruction->traits().casts;
            const bool keepsValues = keepsShape || (instruction->returnsView() && !instruction->writes());
            for (std::size_t i = 0; i < step.results.size() && !step.operands.empty(); ++i) {
                const std::size_t from = step.operands[step.operation ? 0 : i];
                const std::size_t to = step.results[i];
                values[to] = keepsValues ? values[from] : to;
                shape[to] = keepsShape ? shape[from] : to;
                makers[to] = keepsValues ? makers[from] : instruction->name();
            }
        }
    }
};

} // namespace

std::optional<ClassScores> ClassScores::in(const CompiledProgram& compiled)
{
    const Program& program = compiled.program;
    const Sources sources(compiled);
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Instruction* instruction = compiled.instructions[index].get();
        if (!instruction ||
            !(instruction->name().starts_with("cross_entropy") || instruction->name().starts_with("nll_loss")))
            continue;
        const std::size_t scores = program.steps[index].operands.at(0);
        for (std::size_t output = 0; output < program.outputs.size(); ++output) {
            const std::size_t slot = program.outputs[output];
            if (sources.values[slot] == sources.values[scores])
                return ClassScores{output, sources.shape[slot] == sources.shape[scores] ? 1 : -1};
        }
    }
    const std::string_view maker = program.loss || program.outputs.empty() ? "" : sources.makers[program.outputs[0]];
    if (maker == "linear" || maker == "softmax" || maker == "log_softmax")
        return ClassScores{0, -1, maker == "softmax"};
    return std::nullopt;
}

void ClassScores::compare(const at::Tensor& got, const at::Tensor& wanted, OutputMetrics& metrics) const
{
    const std::int64_t classes = std::min(axis, wanted.dim() - 1);
    if (!isConvertible(wanted) || wanted.numel() < 2 || wanted.size(classes) < 2 || got.sizes() != wanted.sizes())
        return;
    const auto logarithms = [&](const at::Tensor& scores) {
        const at::Tensor wide = scores.to(at::kDouble);
        return (areProbabilities ? wide.log() : wide).log_softmax(classes);
    };
    const at::Tensor reference = logarithms(wanted);
    const at::Tensor terms = reference.sub(logarithms(got)).mul_(reference.exp()).masked_fill_(reference.isneginf(), 0);
    metrics.divergence = terms.sum(classes).mean().clamp_min(0).item<double>();
    const at::Tensor agrees = got.argmax(classes).eq(wanted.argmax(classes));
    metrics.agreement =
        agrees.logical_and(got.isnan().any(classes).logical_not()).to(at::kDouble).mean().item<double>();
}

} // namespace halfwise
