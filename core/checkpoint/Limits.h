#pragma once

// What the readers refuse. Each limit is far above what real files need; docs/checkpoints.md lists them.

#include <cstddef>
#include <cstdint>

namespace halfwise {

/// Of a safetensors header, as in the format's own library, and of a folder's index and configuration.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// Of a JSON file within a .pt2 archive, and of a pickle that is compressed.
constexpr std::uint64_t kMaxProgramBytes = 256'000'000;
constexpr std::uint64_t kMaxPickleBytes = 4'000'000'000;
/// Of the values of one pickle once it is read, which can take over a hundred times its size.
constexpr std::uint64_t kMaxPickleMemory = 700'000'000;
/// Deflate cannot shrink anything further.
constexpr std::uint64_t kMaxCompressionRatio = 1040;
/// Of values beyond what their stored bytes could hold if compressed, as in broadcasts and unwritten datasets.
constexpr std::uint64_t kMaxUnstoredBytes = 5'000'000'000;
constexpr std::uint64_t kMaxUnwrittenChunks = 1'000'000;
/// Of one tensor of a distributed checkpoint.
constexpr std::size_t kMaxChunks = 100'000;
/// Of containers in a pickle, and of groups in an HDF5 file.
constexpr int kMaxNesting = 1000;
constexpr std::size_t kMaxTensors = 1'000'000;
/// Of one pickle. As torch.save writes them, fewer fit in kMaxPickleMemory.
constexpr std::size_t kMaxPickledTensors = 400'000;
constexpr std::size_t kMaxModules = 1'500'000;
/// Of all names and shapes together.
constexpr std::size_t kMaxNameBytes = 200'000'000;
constexpr std::size_t kMaxDimensions = 64;

} // namespace halfwise
