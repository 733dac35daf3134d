#pragma once

#include "core/numeric/DType.h"
#include "core/numeric/Statistics.h"

#include <string>

namespace halfwise {

/// What casts would change, as sums of squared differences over the finite values. A sum means nothing where a value
/// overflows its dtype.
struct Rounding {
    double fp16 = 0;
    double bf16 = 0;
    double fp32 = 0;
    RangeCounts<std::uint64_t> fp32Counts; ///< only doubles count

    /// The definition, for one value that is stored as `dtype`.
    void add(double value, DType dtype);
    void merge(const Rounding& other);
};

/// One fused pass over `count` adjacent values of a plan's dtype, at any alignment.
/// It uses the widest SIMD that the processor has and, for large inputs, OpenMP's threads, which LibTorch shares.
/// If there is a `rounding`, the same pass adds to it.
Statistics scanValues(DType dtype, const void* data, std::size_t count, Rounding* rounding = nullptr);

/// The instruction set that the dispatch picks, such as "AVX2".
std::string simdTargetName();

} // namespace halfwise
