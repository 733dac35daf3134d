#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Checkpoint.h"
#include "core/numeric/ExponentHistogram.h"

#include <limits>

namespace halfwise {

/// What a cast would do to some finite values.
struct CastEffect {
    std::uint64_t overflow = 0;  ///< become infinite
    std::uint64_t flushed = 0;   ///< become zero, and were not
    std::uint64_t subnormal = 0; ///< keep fewer digits than the dtype's normal numbers
    double squaredError = 0;
};

/// The values of one tensor or of several, in few enough bytes to keep for each of a million tensors.
struct WeightProfile {
    std::uint64_t count = 0;
    std::uint64_t zeros = 0;
    std::uint64_t infinities = 0;
    std::uint64_t nans = 0;
    double min = std::numeric_limits<double>::infinity(); ///< of the finite values, like all that follows
    double max = -std::numeric_limits<double>::infinity();
    double squares = 0;
    PerPlanDType<CastEffect> effects{};
    ExponentHistogram exponents;

    std::uint64_t finite() const { return count - infinities - nans; }
    const CastEffect& in(DType dtype) const { return effects[dtype]; }
    /// The relative L2 distance between the values and their cast. Infinite if any overflows.
    double errorIn(DType dtype) const;
    void merge(const WeightProfile& other);
};

/// Scans each tensor of a plan's four dtypes once. `found` hears of every name, on the calling thread.
void profileWeights(const Checkpoint& checkpoint, const Progress& progress,
                    const std::function<void(std::size_t tensor, const WeightProfile&)>& found);

} // namespace halfwise
