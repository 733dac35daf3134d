#pragma once

#include "core/checkpoint/encoded/Numbers.h"

namespace halfwise {

/// A tensor whose values are (code - zero point) × scale, rounded once to `dtype`. Its axes are cut into blocks, and
/// `scales` and `zeros` have a number for each block, in row-major order. That covers a scale for the whole tensor,
/// for each index of one axis, for groups within a row, and for tiles.
struct ScaledCodes {
    DType dtype = DType::Fp32;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> block; ///< The length of a block along each axis. The last block may be shorter.
    Numbers codes;
    std::optional<TensorData> scales; ///< If absent, every scale is 1.
    std::optional<Numbers> zeros;     ///< It may also have one number for all blocks.
    float commonZero = 0;             ///< The zero point where `zeros` is absent.
    float divisor = 1;                ///< Divides every scale, in fp32.
    /// The block of each index of the last axis, where a block's columns are not neighbours.
    std::optional<TensorData> blockOfColumn;
    /// If present, the tensor is the transpose of this matrix's first columns, so many of them.
    std::optional<std::int64_t> transposedColumns;

    /// Returns the tensor, which is decoded when it is read, or nothing if the parts do not fit each other.
    std::optional<TensorData> values(std::string_view subject) const;
};

} // namespace halfwise
