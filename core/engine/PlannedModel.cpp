#include "core/engine/PlannedModel.h"

namespace halfwise {
namespace {

/// The slots that a program writes to, directly or through the results that may be views of them.
std::vector<bool> writtenSlots(const CompiledProgram& compiled)
{
    const Program& program = compiled.program;
    std::vector<bool> written(program.slots.size());
    for (std::size_t index = program.steps.size(); index-- > 0;) {
        const Step& step = program.steps[index];
        const Instruction* instruction = compiled.instructions[index].get();
        for (std::size_t i = 0; !step.operation && i < step.operands.size(); ++i)
            written[step.operands[i]] = written[step.operands[i]] || written[step.results[i]];
        if (!instruction || step.operands.empty())
            continue;
        const bool viewIsWritten =
            instruction->returnsView() &&
            std::any_of(step.results.begin(), step.results.end(), [&](std::size_t slot) { return written[slot]; });
        if ((instruction->writes() || viewIsWritten) && instruction->destinationOperand() < step.operands.size())
            written[step.operands[instruction->destinationOperand()]] = true;
    }
    return written;
}

} // namespace

PlannedModel::PlannedModel(const Graph& graph, const Plan& plan, at::Device device, Imitation imitation)
    : m_graph(graph), m_plan(plan), m_resolution(resolve(plan, *graph.tree)), m_device(device), m_imitation(imitation),
      m_weights(graph.tree->tensors().size()), m_overflows(m_weights.size())
{
    for (std::size_t index = 0; index < m_weights.size(); ++index) {
        const StoredTensor& stored = graph.tree->tensors()[index];
        if (stored.tiedTo)
            continue;
        setWeight(
            index,
            convertedAsExported(storedTensor(stored.data), m_resolution.tensors[index], m_overflows[index]).to(device));
    }
}

void PlannedModel::setWeight(std::size_t tensor, const at::Tensor& values)
{
    const StoredTensor& stored = m_graph.tree->tensors()[tensor];
    at::Tensor& weight = m_weights[tensor];
    m_parameters.erase(weight.unsafeGetTensorImpl());
    weight = values;
    if (stored.role == TensorRole::Parameter) {
        // Even under no_grad, some operators choose their kernel by this flag.
        weight.set_requires_grad(stored.requiresGrad && (isConvertible(weight) || weight.is_complex()));
        m_parameters.insert(weight.unsafeGetTensorImpl());
    }
}

void PlannedModel::ownWeights()
{
    for (std::size_t index = 0; index < m_weights.size(); ++index) {
        const at::Tensor& weight = m_weights[index];
        const bool wasConverted = m_resolution.tensors[index] != m_graph.tree->tensors()[index].data.dtype;
        if (weight.defined() && !wasConverted)
            setWeight(index, weight.detach().clone());
    }
}

void PlannedModel::detachBuffers()
{
    for (at::Tensor& weight : m_weights) {
        if (weight.defined() && !isParameter(weight) && weight.requires_grad())
            weight = weight.detach();
    }
}

void PlannedModel::takeWeightsOf(const PlannedModel& other)
{
    for (std::size_t index = 0; index < m_weights.size(); ++index) {
        if (m_weights[index].defined())
            setWeight(index, other.m_weights[index].detach().to(m_weights[index].scalar_type()));
    }
}

bool PlannedModel::isAllIn(DType dtype) const
{
    const auto differs = [&](DType other) { return isPlanDType(other) && other != dtype; };
    const auto tracedApart = [&](const Form& form) {
        return form.byDType.at(static_cast<std::size_t>(dtype)).value_or(form.stored) != form.stored;
    };
    const auto& [modules, reached, tensors, inputs] = m_resolution;
    const bool allReached = std::find(reached.begin(), reached.end(), false) == reached.end();
    return !m_plan.autocast && std::none_of(modules.begin(), modules.end(), differs) &&
           std::none_of(tensors.begin(), tensors.end(), differs) && inputs.empty() &&
           (allReached || std::none_of(m_graph.forms.begin(), m_graph.forms.end(), tracedApart));
}

std::vector<std::string> PlannedModel::notes(const std::string& caveat) const
{
    std::vector<std::string> all = m_graph.notes;
    for (std::size_t batch = 0; m_plan.autocast && batch < m_graph.batches.size(); ++batch) {
        const VariantChoice choice = m_graph.variantsFor(batch, m_plan, followsCudaRules());
        if (choice.wholePlan || (choice.autocast && !choice.autocastIsOtherDevices))
            continue;
        all.emplace_back(choice.autocast
                             ? "The model could be traced only under the other device's autocast, so a cast to "
                               "another tensor's dtype may be wrong here."
                             : "The graph has no trace under this autocast, so the run misses code that reacts to "
                               "autocast. Run the model's source to be sure.");
        break;
    }
    if (!caveat.empty())
        all.push_back(caveat);
    return all;
}

const CompiledProgram& PlannedModel::programFor(std::size_t batch)
{
    const auto [entry, isNew] = m_programs.try_emplace(
        {m_graph.batches[batch].form, m_graph.variantsFor(batch, m_plan, followsCudaRules()).wholePlan});
    CompiledProgram& compiled = entry->second;
    if (isNew) {
        compiled.program = Program::link(m_graph, batch, m_plan, followsCudaRules());
        for (const Step& step : compiled.program.steps) {
            const bool computes = step.operation && step.operation->target != Operation::kGuard;
            compiled.instructions.push_back(computes ? std::make_unique<Instruction>(step, m_device) : nullptr);
        }
        compiled.written = writtenSlots(compiled);
    }
    return compiled;
}

Values PlannedModel::initialTable(const CompiledProgram& compiled, const Batch& batch, bool lasting) const
{
    const auto copied = [&](const at::Tensor& tensor) {
        return tensor.to(tensor.options().device(m_device), false, true);
    };
    Values table(compiled.program.slots.size());
    for (std::size_t index = 0; index < table.size(); ++index) {
        const Slot& slot = compiled.program.slots[index];
        if (slot.kind == Slot::Kind::Input) {
            table[index] = copied(storedTensor(batch.inputs[slot.index].data));
        } else if (slot.kind == Slot::Kind::Constant) {
            table[index] = copied(storedTensor(*slot.constant));
        } else if (slot.kind == Slot::Kind::Weight) {
            // Batch normalisation updates its buffers without its schema saying so.
            const at::Tensor& weight = m_weights[slot.index];
            table[index] = lasting || (isParameter(weight) && !compiled.written[index]) ? weight : copied(weight);
        }
    }
    return table;
}

} // namespace halfwise
