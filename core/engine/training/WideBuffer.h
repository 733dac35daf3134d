#pragma once

#include "core/engine/exec/Instruction.h"

namespace halfwise {

/// What a half buffer would hold if it were kept in fp32. It repeats the operations that update the buffer, on the
/// plan's own operands, so it needs no reference and does not drift with one.
class WideBuffer
{
public:
    explicit WideBuffer(const at::Tensor& buffer);

    /// Starts a pass that updates the buffer.
    void begin(const at::Tensor& buffer);
    /// Repeats one of the operations that update the buffer. Call it before the plan's own, which may overwrite these.
    void repeat(const Instruction& instruction, const Values& arguments);
    /// Takes the plan's own results of the operation that was repeated last.
    void bind(const Values& results);
    void followCast(const at::Tensor& before, const at::Tensor& after);
    /// Ends the pass. `assigned` is the tensor that takes the buffer's place, if any. Returns the numbers of a
    /// BufferLag as doubles, still on the device: its count, lag, movement and reach.
    at::Tensor finish(const at::Tensor& before, const at::Tensor& after, const at::Tensor& assigned);

private:
    /// One fp32 version of the buffer, and of the values that this pass has made from it.
    struct Version {
        at::Tensor values;
        std::vector<std::pair<at::Tensor, at::Tensor>> twins; ///< the plan's tensor, then this version's
        Values results;                                       ///< of the operation that was repeated last

        /// Undefined if the tensor was not made from the buffer.
        at::Tensor twinOf(const at::Tensor& tensor) const;
    };

    at::Tensor m_start;
    at::Tensor m_previous; ///< the fp32 values before this pass
    /// The first is the buffer in fp32. In the first pass a second starts from other values, to measure `m_retention`.
    std::vector<Version> m_versions;
    at::Tensor
        m_retention;    ///< the share of each old value that a pass keeps: 1 for a counter, the decay for an average
    at::Tensor m_stuck; ///< the values that have stood still in a pass that moved them in fp32
    int m_passes = 0;
};

} // namespace halfwise
