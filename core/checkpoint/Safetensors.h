#pragma once

#include "core/checkpoint/Conversion.h"

namespace halfwise {

bool looksLikeSafetensors(Bytes content);
/// Tensors come in natural order of their names, since the format keeps no order of its own.
Checkpoint readSafetensors(const SharedBytes& content, const std::string& name);

struct SafetensorsEntry {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    /// Passes the tensor's bytes, in row-major order and in any number of pieces, to its argument.
    std::function<void(const ByteSink&)> produce;
};

/// Some of a conversion's tensors. The format has no ties, so each name gets its own copy.
void writeSafetensors(Conversion& conversion, std::span<const ExportedTensor> tensors, const Metadata& metadata,
                      AtomicFile& file);
/// Replaces `path` once the file is whole.
void writeSafetensors(const std::filesystem::path& path, std::vector<SafetensorsEntry> entries,
                      const Metadata& metadata);

} // namespace halfwise
