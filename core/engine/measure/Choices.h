#pragma once

#include "core/analysis/Differences.h"
#include "core/engine/exec/Instruction.h"

namespace halfwise {

/// Where the shapes differ, the change is the difference in size, or all of it if that is none.
IntegerDifference compareIntegers(const at::Tensor& value, const at::Tensor& reference);

/// The integer and boolean results that one pass makes from floating operands: indices, masks and casts.
class Choices
{
public:
    /// Keeps a copy of each such result that a later step reads.
    void record(std::size_t step, const Instruction& instruction, const Values& arguments, const Values& results);
    /// In the order of execution. `counterparts` maps this pass's steps to the reference's.
    std::vector<MeasuredChoice> compareWith(const Choices& reference, const Counterparts& counterparts) const;
    std::uint64_t bytes() const;

private:
    struct Result {
        std::size_t slot;
        ChoiceKind kind;
        at::Tensor values;
        std::vector<std::int64_t> operandShape;
        std::int64_t axis; ///< of a top k
    };

    std::map<std::pair<std::size_t, std::size_t>, Result> m_results; ///< by step, and place among its results
};

} // namespace halfwise
