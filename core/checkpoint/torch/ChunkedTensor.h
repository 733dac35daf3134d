#pragma once

#include "core/checkpoint/TensorData.h"

namespace halfwise {

/// A rectangular part of a tensor that is stored by itself, such as one rank's share.
struct TensorChunk {
    std::vector<std::int64_t> offsets;
    std::vector<std::int64_t> shape;
    /// Opens the chunk's values, which have its shape and the whole tensor's dtype. It is called only when they are
    /// read.
    std::function<TensorData()> open;
};

/// Returns a tensor that is assembled from chunks as it is read. Throws unless they hold each value exactly once.
TensorData tensorFromChunks(DType dtype, std::vector<std::int64_t> shape, std::vector<TensorChunk> chunks,
                            std::string_view subject);

} // namespace halfwise
