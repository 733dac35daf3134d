#pragma once

// The interface between the probe and its ATen part. That part is compiled on the user's machine against the user's
// PyTorch, so this file includes no other library.

#include "core/numeric/DType.h"
#include "core/numeric/OperatorTraits.h"
#include "core/numeric/Statistics.h"

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace halfwise::probe {

/// A plain tensor with values in one of `kPlanDTypes`. One that the probe cannot read has a count of zero.
struct TensorRef {
    const void* tensor = nullptr;  ///< The host's own handle, which is valid until the call to the probe returns.
    const void* storage = nullptr; ///< An address that all views of the tensor share.
    std::uint64_t count = 0;
    DType dtype = DType::Fp32;
    bool coversStorage = true;
    bool requiresGrad = false;
    bool isWritten = false; ///< True for a tensor that the operator has changed in place.
};
using Tensors = std::span<const TensorRef>;

/// Keeps a storage's address from being used again, without keeping its values.
class StoragePin
{
public:
    virtual ~StoragePin() = default;
    virtual bool isFreed() const = 0;
};
using Pin = std::shared_ptr<const StoragePin>;

/// An operator, or an autograd function of the program's own.
struct Operator {
    std::string name; ///< Such as "aten.add.Tensor".
    OperatorTraits traits;
    bool exchanges = false; ///< True if the operator sends values to other ranks, or receives theirs.
};

/// One finished call of an operator.
struct OperatorCall {
    const Operator& op;
    Tensors operands;
    Tensors results;
    bool takesMask = false;    ///< True if an argument is an infinite number, or a huge negative one.
    bool hasGradients = false; ///< True if autograd was recording.
    std::uint64_t thread = 0;
    /// The sequence numbers of the autograd nodes that the call made, from `firstNode` up to before `endNode`.
    std::uint64_t firstNode = 0;
    std::uint64_t endNode = 0;
};

/// What the probe asks of PyTorch.
class Host
{
public:
    virtual ~Host() = default;

    /// Returns the statistics of a tensor on the CPU. For one on a GPU, queues its scan and returns nothing.
    virtual std::optional<Statistics> scan(const TensorRef& tensor) = 0;
    /// Returns true if `scan` gives the tensor's statistics at once.
    virtual bool isAtHand(const TensorRef& tensor) const = 0;
    /// Waits for the GPU, and returns the statistics of the queued scans in their order.
    virtual std::vector<Statistics> collect() = 0;
    virtual Pin pin(const TensorRef& tensor) = 0;
    /// Copies `count` values from each tensor, or all of a smaller one. Tensors of one shape give the same places. The
    /// result reads the copies, and may wait for the GPU.
    virtual std::function<std::vector<float>()> sample(Tensors tensors, std::size_t count) = 0;
};

/// What PyTorch tells the probe. Each thread reports its own calls.
class Observer
{
public:
    virtual ~Observer() = default;

    /// Returns the operator with a name such as "aten::add", which lives as long as the process.
    virtual const Operator& operatorNamed(std::string_view name, std::string_view overload) = 0;
    virtual void operatorRan(const OperatorCall& call) = 0;
    virtual void operatorFailed(const Operator& op, Tensors operands) = 0;
    /// Reports a call of an `autograd.Function`, before its forward code runs.
    virtual void functionCalled(std::string_view name, std::uint64_t thread, std::uint64_t node) = 0;
    virtual void enterCompiledCode() = 0;
    virtual void leaveCompiledCode() = 0;

    // Autograd evaluates a node in three parts: its hooks, its derivative, and the sums that take the results.
    virtual void enterNode(bool hasGradients) = 0;
    virtual void beginDerivative(std::string_view name, std::uint64_t forwardThread, std::int64_t node) = 0;
    virtual void endDerivative() = 0;
    virtual void leaveNode() = 0;

    /// Ends the watching after a failure of the host.
    virtual void giveUp(std::string_view cause) = 0;
};

} // namespace halfwise::probe
