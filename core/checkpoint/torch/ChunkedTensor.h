#pragma once

#include "core/checkpoint/TensorData.h"

namespace halfwise {

/// A box of a tensor's values that is stored by itself, such as one rank's share.
struct TensorChunk {
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> shape;
    /// Gives values of that shape, in the tensor's dtype. It is called only when they are read.
    std::function<TensorData()> open;
};

/// The whole tensor, which is put together a piece at a time. Throws unless the chunks hold each value exactly once.
TensorData tensorFromChunks(DType dtype, std::vector<std::int64_t> shape, std::vector<TensorChunk> chunks,
                            std::string_view subject);

} // namespace halfwise
