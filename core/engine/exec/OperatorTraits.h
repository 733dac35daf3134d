#pragma once

#include <string_view>

namespace halfwise {

/// What the engine knows about an operator beyond its schema.
struct OperatorTraits {
    /// A GPU computes the operator in fp32 and rounds once: matrix products, convolutions, attention and recurrent
    /// layers.
    bool accumulatesWide = false;
    /// The operator gathers terms into sums or products, which a GPU may round after each term.
    bool accumulatesInTurn = false;
    /// CUDA refuses the operator on operands of mixed dtypes, which the CPU accepts.
    bool uniformOnCuda = false;
    /// CUDA has no half kernel for the operator, though the CPU has.
    bool noHalfOnCuda = false;
    /// CUDA runs the operator on half operands that the CPU refuses.
    bool acceptedOnCuda = false;
    bool isConvolution = false;
    /// The operator is a Fourier transform, which CUDA runs in fp16 if its size is a power of two, and the CPU never.
    bool isFft = false;
    /// The operator only moves or selects values, so it rounds nothing if its operands have one dtype.
    bool movesValues = false;
    /// The operator's result holds all values of its first argument, each equally often.
    bool copiesValues = false;
    /// The operator cannot underflow: a sum of two values is exact near zero, thanks to subnormals.
    bool neverFlushes = false;
    /// The operator does no more than change the dtype of its first argument.
    bool casts = false;
    /// The operator is a step function, such as `floor`, or has no derivative at all.
    bool isStepwise = false;
    /// The operator fills its result with random values of a floating dtype.
    bool drawsValues = false;
    bool isDropout = false;
    /// The operator writes to running statistics, although its schema does not say so.
    bool updatesStatistics = false;
    /// The operator returns uninitialised memory, as `empty` does.
    bool uninitialised = false;
    /// The operator reads or writes a file, or prints, so a graph may not call it.
    bool forbidden = false;

    /// Looks up an operator by its name without namespace or overload, such as "add_".
    static OperatorTraits of(std::string_view name);
    /// Returns true if the operator takes this tensor argument from the CPU even when it runs on a GPU.
    static bool wantsOnCpu(std::string_view name, std::string_view argument);
};

} // namespace halfwise
