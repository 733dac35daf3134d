#pragma once

#include <string_view>

namespace halfwise {

/// What the engine knows about an operator beyond its schema.
struct OperatorTraits {
    /// A GPU computes it in fp32 and rounds once: matrix products, convolutions, attention and recurrent layers.
    bool accumulatesWide = false;
    /// It gathers terms into sums or products, which a GPU may round after each term.
    bool accumulatesInTurn = false;
    /// CUDA refuses operands of mixed dtypes, which the CPU accepts.
    bool uniformOnCuda = false;
    /// CUDA has no half kernel, though the CPU has.
    bool noHalfOnCuda = false;
    /// CUDA runs it in half as it is written, though the CPU refuses.
    bool acceptedOnCuda = false;
    bool isConvolution = false;
    /// A Fourier transform, which CUDA runs in fp16 if its size is a power of two, and the CPU never.
    bool isFft = false;
    /// It only moves or selects values, so among operands of one dtype it loses none.
    bool movesValues = false;
    /// Its result holds all values of its first argument, each equally often.
    bool copiesValues = false;
    /// Sums of two values are exact near zero, thanks to subnormals.
    bool neverFlushes = false;
    /// It changes the dtype of its first argument, if anything.
    bool casts = false;
    /// Its floating result goes in steps, or it has no derivative at all.
    bool isStepwise = false;
    /// It fills its result with random values of a floating dtype.
    bool drawsValues = false;
    bool isDropout = false;
    /// It writes to running statistics, although its schema does not say so.
    bool updatesStatistics = false;
    /// Its result is memory that nobody has written yet.
    bool uninitialised = false;
    /// It reads or writes a file, or prints.
    bool forbidden = false;

    /// `name` is such as "add_", with neither namespace nor overload.
    static OperatorTraits of(std::string_view name);
    /// Whether the operator takes this tensor argument from the CPU even when it runs on a GPU.
    static bool wantsOnCpu(std::string_view name, std::string_view argument);
};

} // namespace halfwise
