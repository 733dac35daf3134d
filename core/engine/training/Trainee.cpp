#include "core/engine/training/Trainee.h"

#include "core/engine/CudaAutocast.h"
#include "core/engine/DeviceFailure.h"
#include "core/engine/training/GradientWatcher.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/full.h>

namespace halfwise {

Trainee::Trainee(const Workplace& place, const Graph& graph, const Plan& plan, Imitation imitation,
                 const Recipe& recipe, const Progress& progress)
    : m_place(place), m_graph(graph), m_progress(progress), m_model(graph, plan, place.device, imitation),
      m_optimizer(recipe, {place.device.is_cpu() && !place.scanner()->defers(), imitation == Imitation::Full})
{
    for (std::size_t batch = 0; batch < graph.batches.size(); ++batch) {
        if (!m_model.programFor(batch).program.loss || !graph.batches[batch].hasLoss)
            throw badInput("Training needs a loss, and this model has none{}",
                           graph.batches[batch].hasLoss
                               ? ". Give its source a loss and targets, as halfwise.capture takes them, or have the "
                                 "model return an output named 'loss'."
                               : " on these inputs. Add an array named 'target' to them.");
        findBuffers(m_model.programFor(batch));
    }
    m_model.weights().own();
    checkBuffers();
    bool any = false;
    for (std::size_t index = 0; index < graph.tree->tensors().size(); ++index) {
        const at::Tensor& weight = m_model.weights().held(index);
        if (weight.defined() && weight.requires_grad()) {
            m_optimizer.add(index, weight, storedTensor(graph.tree->tensors()[index].data));
            any = true;
        }
    }
    if (!any)
        throw badInput("There is nothing to train: no parameter of the model requires a gradient. Unfreeze some, and "
                       "capture it again.");
}

void Trainee::findBuffers(const CompiledProgram& compiled)
{
    const Program& program = compiled.program;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Instruction* instruction = compiled.instructions[index].get();
        for (const std::size_t operand : program.steps[index].operands) {
            const Slot& slot = program.slots[operand];
            if (slot.kind == Slot::Kind::Weight && !m_model.weights().isParameter(m_model.weights().held(slot.index)) &&
                (compiled.written[operand] || (instruction && instruction->traits().updatesStatistics)))
                m_buffers.try_emplace(slot.index);
        }
    }
}

std::vector<BufferOverflow> Trainee::checkBuffers()
{
    const std::unique_ptr<Scanner> scanner = m_place.scanner();
    std::vector<std::size_t> scanned;
    for (const auto& [tensor, buffer] : m_buffers) {
        if (isConvertible(m_model.weights().held(tensor))) {
            scanner->add(m_model.weights().held(tensor));
            scanned.push_back(tensor);
        }
    }
    const std::vector<Statistics> results = scanner->collect();
    std::vector<BufferOverflow> found;
    for (std::size_t index = 0; index < scanned.size(); ++index) {
        const std::uint64_t count = results[index].count - results[index].finite();
        if (std::uint64_t& known = m_buffers[scanned[index]].nonFinite; count > known)
            found.push_back({scanned[index], count - std::exchange(known, count)});
    }
    return found;
}

Executor Trainee::rehearsal(PlannedModel& model, std::size_t step) const
{
    Executor executor(model, m_graph, step % m_graph.batches.size(), m_progress, TrainingPass{step, false});
    for (std::size_t index = 0; index < executor.program().slots.size(); ++index) {
        const Slot& slot = executor.program().slots[index];
        if (const auto buffer = m_buffers.find(slot.index);
            slot.kind == Slot::Kind::Weight && buffer != m_buffers.end())
            executor.slot(index) =
                buffer->second.before.to(model.weights().held(slot.index).scalar_type(), false, true);
    }
    return executor;
}

Trainee::Passes Trainee::differentiate(std::size_t step, double scale, Watcher::Looks looks)
{
    for (auto& [tensor, buffer] : m_buffers)
        buffer.before = m_model.weights().held(tensor).clone();
    Executor executor(m_model, m_graph, step % m_graph.batches.size(), m_progress, TrainingPass{step, true});
    Watcher watcher(executor.compiled(), m_place.scanner, looks);
    GradientWatcher gradients(m_model, executor.compiled(), m_place.scanner, watcher);
    {
        const at::AutoGradMode withGradients(true);
        {
            const AutocastCache cache;
            executor.finish(&gradients);
        }
        const at::Tensor loss = executor.slot(*executor.program().loss).toTensor();
        if (loss.numel() != 1 || !isConvertible(loss) || !loss.requires_grad())
            throw badInput("The loss, {}, is no single value that depends on a parameter which requires a gradient. "
                           "Look for a detach, an argmax or a no_grad block on its way.",
                           describeTensors({loss}));
        backward(gradients.watchLoss(loss), scale, step);
    }
    m_model.weights().detachBuffers();
    return {&executor.program(), watcher.complete([&] { return rehearsal(m_model, step); }), gradients.finish(),
            executor.loss().value_or(0), checkBuffers()};
}

void Trainee::backward(const at::Tensor& loss, double scale, std::size_t step) const
{
    try {
        // As in GradScaler, the factor is an fp32 tensor, so the product is at least fp32.
        (scale == 1 ? loss : loss.reshape({}).mul(at::full({}, scale, loss.options().dtype(at::kFloat)))).backward();
    } catch (const c10::Error& error) {
        if (isDeviceFailure(error))
            throw;
        throw badInput("PyTorch's backward pass fails at step {} under this plan: {}\nMove the module concerned to "
                       "fp32, or mend its code.",
                       step, error.msg());
    }
}

} // namespace halfwise
