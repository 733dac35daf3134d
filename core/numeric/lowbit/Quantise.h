#pragma once

// Rounds weights to a low-bit format and back, with the bits that compressed-tensors gives: every step of the
// arithmetic rounds to the layer's dtype.

#include "core/numeric/lowbit/LowBitFormat.h"

#include <span>

namespace halfwise {

/// A format for values of one of `kPlanDTypes`, with what its scales need to know of the whole tensor.
struct Quantiser {
    LowBitFormat format;
    DType dtype = DType::Bf16;
    double peak = 0;       ///< The tensor's largest magnitude, for `Scaling::Tensor`.
    float globalScale = 1; ///< The divisor of every scale, for `Scaling::Nv`.
};

/// Returns NVFP4's global scale for weights in `dtype` whose largest magnitude is `peak`.
float globalScaleFor(double peak, DType dtype);

/// Some rows of a weight in a low-bit format, with nothing packed.
struct QuantisedRows {
    Quantiser quantiser;
    std::size_t rows = 0;
    std::size_t width = 0;
    /// A byte for each value: an integer plus 2^(bits - 1), or the bits of an E4M3 or E2M1 number.
    std::vector<std::uint8_t> codes;
    /// The scale of each group of each row, before the global scale. Rows that share a scale each have a copy.
    std::vector<double> scales;
    std::vector<std::uint8_t> zeros; ///< The code of zero beside each scale. Empty unless the format is asymmetric.

    std::size_t groups() const { return quantiser.format.groupsIn(width); }
};

/// Rounds `rows` × `width` contiguous values to their nearest codes. For `Scaling::Block` the first row must begin a
/// block. Returns false, with codes that mean nothing, if a value or a scale is not finite.
[[nodiscard]] bool quantise(const Quantiser& quantiser, const void* values, std::size_t rows, std::size_t width,
                            QuantisedRows& result);

/// Writes the values that a layer computes with, in the quantiser's dtype.
void dequantise(const QuantisedRows& quantised, void* values);

/// What rounding to the nearest codes does to some values.
struct RoundingEffect {
    std::uint64_t count = 0;
    std::uint64_t clipped = 0; ///< The values that lie beyond the least or the greatest code of their group.
    std::uint64_t flushed = 0; ///< The nonzero values that become zero.
    double squares = 0;
    double errorSquares = 0;
    double weightedErrorSquares = 0; ///< The sum of each squared error times its value's importance.

    void merge(const RoundingEffect& other);
    /// Returns the relative L2 error.
    double error() const;
    double shareOf(std::uint64_t values) const;
};

/// Measures the effect on rows as `quantise` takes them. `importance` is null, or has a factor for each value. The
/// errors are infinite if `quantise` would return false.
RoundingEffect measureRounding(const Quantiser& quantiser, const void* values, std::size_t rows, std::size_t width,
                               const float* importance = nullptr);

/// Gives rows new codes by GPTQ, and keeps their scales. Columns are rounded in `order`, and before the k-th is, it
/// gains the error of each earlier one j times `feedback[k * width + j]`. The result is the same on any number of
/// threads.
void roundWithFeedback(const void* values, std::span<const std::int64_t> order, const float* feedback,
                       QuantisedRows& quantised);

} // namespace halfwise
