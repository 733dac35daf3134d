#pragma once

// Reads the numbers of any real dtype, and those that are packed into fewer bits than a byte.

#include "core/checkpoint/TensorData.h"

namespace halfwise {

/// Returns whether `widenValues` takes a dtype: any that is real and has at least eight bits.
bool canWiden(DType dtype);
/// Converts `count` contiguous values of any alignment to float, double or long double.
template <class Real>
void widenValues(DType dtype, const std::byte* values, std::size_t count, Real* widened);

/// Returns a tensor with its values in `bytes`, in row-major order. It copies them only if they lie otherwise.
TensorData contiguous(const TensorData& data);

/// A sequence of numbers in a tensor.
struct Numbers {
    /// What a packed code stands for. `Offset` is an integer plus 2^(bits - 1).
    enum class Code { Unsigned, TwosComplement, Offset, E2M1 };

    TensorData data;
    int bits = 0; ///< The bits of each code, lowest first, or 0 if the numbers are the values of `data`.
    Code code = Code::Unsigned;
    /// The codes in a row, for rows that each begin a new word. It is 0 if all codes are in one stream.
    std::uint64_t rowLength = 0;
    std::uint64_t rowBytes = 0;
    /// True if the stream of each column runs down a matrix of 32-bit words. `rowBytes` is then not used.
    bool packsColumns = false;

    /// Returns whether the tensor has just the size for that many numbers.
    bool holds(std::uint64_t count) const;
    /// Reads a run of the numbers. `data` must be contiguous.
    void read(std::uint64_t first, std::size_t count, float* numbers) const;
    /// Drops the pages of a run of the numbers from memory.
    void release(std::uint64_t first, std::uint64_t count) const;
};

} // namespace halfwise
