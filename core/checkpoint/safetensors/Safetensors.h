#pragma once

#include "core/checkpoint/Conversion.h"

namespace halfwise {

/// Returns whether the bytes start with a safetensors header.
bool looksLikeSafetensors(Bytes content);
/// Reads a safetensors file. The format has no order, so the tensors are sorted by name, with numbers by their value.
Checkpoint readSafetensors(const SharedBytes& content, const std::string& name);

/// One tensor to write to a safetensors file.
struct SafetensorsEntry {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    /// Passes the tensor's bytes, in row-major order and in any number of pieces, to its argument.
    std::function<void(const ByteSink&)> produce;
};

/// Writes all of a conversion's tensors, with its metadata, as one safetensors file.
void writeSafetensors(Conversion& conversion, AtomicFile& file);
/// Writes only `tensors` as a safetensors file, such as one shard. Each name of a tied tensor gets its own copy.
void writeSafetensors(Conversion& conversion, std::span<const ExportedTensor> tensors, Metadata metadata,
                      AtomicFile& file);
/// Writes the entries to a safetensors file, which replaces `path` only once it is complete.
void writeSafetensors(const std::filesystem::path& path, std::vector<SafetensorsEntry> entries,
                      const Metadata& metadata);

} // namespace halfwise
