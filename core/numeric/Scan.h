#pragma once

#include "core/numeric/DType.h"
#include "core/numeric/Statistics.h"

#include <string>

namespace halfwise {

/// The error of casting some values to each narrower dtype, as sums of squared differences over the finite values. A
/// sum is meaningless if any value overflows that dtype.
struct CastErrors {
    double fp16 = 0;
    double bf16 = 0;
    double fp32 = 0;
    RangeCounts<std::uint64_t> fp32Counts; ///< Counts the fp64 values that a cast takes out of fp32's normal range.

    /// Adds the cast errors of one value stored as `dtype`. This function defines what the SIMD code must compute.
    void add(double value, DType dtype);
    void merge(const CastErrors& other);
};

/// Computes the statistics of `count` contiguous values in one pass, and adds their cast errors to `rounding` if it is
/// given. The dtype must be among `kPlanDTypes`, and any alignment will do. The scan uses the widest SIMD that the
/// processor has and, for large inputs, OpenMP's threads, which LibTorch shares.
Statistics scanValues(DType dtype, const void* data, std::size_t count, CastErrors* rounding = nullptr);

/// Returns the name of the instruction set that the scans use on this processor, such as "AVX2".
std::string simdTargetName();

} // namespace halfwise
