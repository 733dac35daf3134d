#pragma once

// The tensors in which compressed-tensors stores a linear layer's weight.

#include "core/numeric/lowbit/LowBitFormat.h"

#include <span>

namespace halfwise {

struct PackedPart {
    enum class Kind { Codes, Scales, Zeros, Shape, GlobalScale, InputGlobalScale };

    Kind kind;
    std::string_view name; ///< The tensor's name within its layer, such as "weight_packed".
    DType dtype;
    std::vector<std::int64_t> shape;

    std::uint64_t byteCount() const;
};

/// Returns the parts of a weight of that shape, the codes first. `dtype` is the layer's.
std::vector<PackedPart> packedPartsOf(const LowBitFormat& format, DType dtype, std::span<const std::int64_t> shape);
std::uint64_t packedByteCount(const LowBitFormat& format, DType dtype, std::span<const std::int64_t> shape);

/// Returns the "format" of a configuration's group, such as "pack-quantized".
std::string_view compressionNameOf(const LowBitFormat& format);

} // namespace halfwise
