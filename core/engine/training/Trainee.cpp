#include "core/engine/training/Trainee.h"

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
    }
    m_model.ownWeights();
    bool any = false;
    for (std::size_t index = 0; index < graph.tree->tensors().size(); ++index) {
        const at::Tensor& weight = m_model.weight(index);
        if (weight.defined() && weight.requires_grad()) {
            m_optimizer.add(index, weight, storedTensor(graph.tree->tensors()[index].data));
            any = true;
        }
    }
    if (!any)
        throw badInput("There is nothing to train: no parameter of the model requires a gradient. Unfreeze some, and "
                       "capture it again.");
}

Executor Trainee::rehearsal(PlannedModel& model, std::size_t step) const
{
    return {model, m_graph, step % m_graph.batches.size(), m_progress, TrainingPass{step, false}};
}

Trainee::Passes Trainee::differentiate(std::size_t step, double scale, Watcher::Looks looks)
{
    Executor executor(m_model, m_graph, step % m_graph.batches.size(), m_progress, TrainingPass{step, true});
    Watcher watcher(executor.compiled(), m_place.scanner, looks);
    GradientWatcher gradients(m_model, executor.compiled(), m_place.scanner, watcher);
    {
        const at::AutoGradMode withGradients(true);
        executor.finish(&gradients);
        const at::Tensor loss = executor.slot(*executor.program().loss).toTensor();
        if (loss.numel() != 1 || !isConvertible(loss) || !loss.requires_grad())
            throw badInput("The loss, {}, is no single value that depends on a parameter which requires a gradient. "
                           "Look for a detach, an argmax or a no_grad block on its way.",
                           describeTensors({loss}));
        backward(gradients.watchLoss(loss), scale, step);
    }
    m_model.detachBuffers();
    return {&executor.program(), watcher.complete([&] { return rehearsal(m_model, step); }), gradients.finish(),
            executor.loss().value_or(0)};
}

void Trainee::backward(const at::Tensor& loss, double scale, std::size_t step) const
{
    try {
        // As in GradScaler, the factor is an fp32 tensor, so the product is at least fp32.
        (scale == 1 ? loss : loss.reshape({}).mul(at::full({}, scale, loss.options().dtype(at::kFloat)))).backward();
    } catch (const c10::OutOfMemoryError&) {
        throw;
    } catch (const c10::Error& error) {
        throw badInput("PyTorch's backward pass fails at step {} under this plan: {}\nMove the module concerned to "
                       "fp32, or mend its code.",
                       step, error.msg());
    }
}

} // namespace halfwise
