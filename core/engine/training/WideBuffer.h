#pragma once

#include "core/engine/exec/Instruction.h"

namespace halfwise {

/// Tracks what a half buffer would hold if it were kept in fp32. It repeats the operations that update the buffer on
/// the plan's own operands, so it needs no reference and does not drift with one.
class WideBuffer
{
public:
    explicit WideBuffer(const at::Tensor& buffer);

    /// Starts a forward pass that updates the buffer.
    void begin(const at::Tensor& buffer);
    /// Repeats in fp32 an operation that updates the buffer. Call it before the plan's own operation, which may
    /// overwrite the arguments.
    void repeat(const Instruction& instruction, const Values& arguments);
    /// Pairs the plan's own results with the fp32 results of the operation that `repeat` ran last.
    void bind(const Values& results);
    void followCast(const at::Tensor& before, const at::Tensor& after);
    /// Ends the pass. `assigned` is the tensor that replaces the buffer, if any. Returns the count, lag, movement and
    /// reach of a `BufferLag`, as doubles that are still on the device.
    at::Tensor finish(const at::Tensor& before, const at::Tensor& after, const at::Tensor& assigned);

private:
    /// One fp32 copy of the buffer, with the fp32 values that this pass has computed from it.
    struct Version {
        at::Tensor values;
        std::vector<std::pair<at::Tensor, at::Tensor>>
            counterparts; ///< Pairs of the plan's tensor and its fp32 counterpart.
        Values results;   ///< The fp32 results of the last repeated operation.

        /// Returns the fp32 counterpart of one of the plan's tensors, or an undefined tensor if it was not computed
        /// from the buffer.
        at::Tensor counterpartOf(const at::Tensor& tensor) const;
    };

    at::Tensor m_start;
    at::Tensor m_previous; ///< The buffer's fp32 values before this pass.
    /// The buffer in fp32 and, during the first pass, a second copy that starts from other values to measure
    /// `m_retention`.
    std::vector<Version> m_versions;
    /// The share of each old buffer value that an update keeps: 1 for a counter, and the decay for a moving average.
    at::Tensor m_retention;
    at::Tensor m_stuck; ///< True for each buffer value that an update left unchanged but would move in fp32.
    int m_passes = 0;
};

} // namespace halfwise
