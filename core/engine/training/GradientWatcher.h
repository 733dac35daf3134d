#pragma once

#include "core/engine/measure/Watcher.h"
#include "core/training/Gradients.h"

#include <mutex>

namespace halfwise {

/// Goes along with a forward pass, and leaves hooks that scan the gradients which each step hands back.
///
/// Each operand reaches its operator through an alias of its own, so that the hook sees that operator's share alone,
/// and not the sum over all that use the value. That sum is scanned where it comes in, at the step that made the value.
class GradientWatcher : public StepObserver
{
public:
    /// `forward` does the watching of the forward pass.
    GradientWatcher(const PlannedModel& model, const CompiledProgram& compiled, const Scanner::Factory& scanner,
                    StepObserver& forward);

    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    at::Tensor cast(std::size_t step, std::size_t passage, const at::Tensor& tensor, at::ScalarType type) override;
    void passage(std::size_t step, const at::Tensor& before, const at::Tensor& after) override;
    void guard(std::size_t step, const at::Tensor& condition) override;

    /// Returns what the backward pass is to start from.
    at::Tensor watchLoss(const at::Tensor& loss);
    /// After the backward pass: also scans the parameters' gradients, and waits for the device.
    BackwardMeasurement finish();

private:
    struct Site {
        std::size_t step;
        std::size_t operand;
        DType dtype;
        bool isIncoming;
        std::optional<Scanner::Ticket> values;
        std::optional<Scanner::Ticket> beforeCast;
        std::optional<Scanner::Ticket> divisor;
    };

    /// What the hooks write to. They may outlive the watcher, and on a GPU they run on autograd's threads.
    struct Shared {
        std::mutex mutex;
        ScanOnce scanner;
        std::vector<Site> sites;
    };

    void addSite(std::size_t step, std::size_t operand, DType dtype, const at::Tensor& alias,
                 const at::Tensor& cast = {});
    void addIncoming(std::size_t step, std::size_t position, const at::Tensor& result);
    /// Scans the tensor's gradient for the latest site.
    void hook(const at::Tensor& tensor, std::optional<Scanner::Ticket> Site::*ticket);
    void noteWeights(std::size_t step, DType dtype);

    const PlannedModel& m_model;
    const CompiledProgram& m_compiled;
    StepObserver& m_forward;
    std::shared_ptr<Shared> m_shared;
    /// By slot: the parameter that it is, or is a view of.
    std::vector<std::optional<std::size_t>> m_parameterAt;
    std::map<std::size_t, GradientSite> m_parameters;
};

} // namespace halfwise
