#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Checkpoint.h"
#include "core/numeric/ExponentHistogram.h"

#include <limits>

namespace halfwise {

/// The effect of casting some finite values to one dtype.
struct CastEffect {
    std::uint64_t overflow = 0;  ///< The number of values that become infinite.
    std::uint64_t flushed = 0;   ///< The number of nonzero values that become zero.
    std::uint64_t subnormal = 0; ///< The number of values that become subnormal, and so keep fewer digits.
    double squaredError = 0;
};

/// A summary of the values of one or several tensors, small enough to keep for each of a million tensors.
struct WeightProfile {
    std::uint64_t count = 0;
    std::uint64_t zeros = 0;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    double min = std::numeric_limits<double>::infinity(); ///< The least finite value. `max`, `squares` and `effects`
                                                          ///< also cover only finite values.
    double max = -std::numeric_limits<double>::infinity();
    double squares = 0;
    PerPlanDType<CastEffect> effects{};
    ExponentHistogram exponents;

    std::uint64_t finite() const { return count - infinities - nans; }
    const CastEffect& in(DType dtype) const { return effects[dtype]; }
    /// Returns the relative L2 error of casting the profiled weights to `dtype`, or infinity if any overflows.
    double errorIn(DType dtype) const;
    void merge(const WeightProfile& other);
};

/// Scans each tensor whose dtype is among `kPlanDTypes`. A tied tensor is scanned once, and `found` is called for each
/// of its names, on the calling thread.
void profileWeights(const Checkpoint& checkpoint, const Progress& progress,
                    const std::function<void(std::size_t tensor, const WeightProfile&)>& found);

} // namespace halfwise
