#pragma once

// The limits beyond which readers refuse a file. Each is far above what real files need; docs/checkpoints.md lists
// them.

#include <cstddef>
#include <cstdint>

namespace halfwise {

/// The largest safetensors header, as in the format's own library, and the largest index or configuration of a folder.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// The size limit for a JSON file within a .pt2 archive. `kMaxPickleBytes` is the limit for a compressed pickle.
constexpr std::uint64_t kMaxProgramBytes = 256'000'000;
constexpr std::uint64_t kMaxPickleBytes = 4'000'000'000;
/// The most memory for the parsed values of one pickle, which can take over a hundred times its size.
constexpr std::uint64_t kMaxPickleMemory = 700'000'000;
/// The highest compression ratio that deflate can reach.
constexpr std::uint64_t kMaxCompressionRatio = 1040;
/// The most bytes of values that a file may describe without storing them, as broadcasts and unwritten datasets do.
constexpr std::uint64_t kMaxUnstoredBytes = 5'000'000'000;
constexpr std::uint64_t kMaxUnwrittenChunks = 1'000'000;
/// The most chunks in one tensor of a distributed checkpoint.
constexpr std::size_t kMaxChunks = 100'000;
/// The deepest nesting of containers in a pickle, and of groups in an HDF5 file.
constexpr int kMaxNesting = 1000;
constexpr std::size_t kMaxTensors = 1'000'000;
/// The most tensors in one pickle. In torch.save's own files, `kMaxPickleMemory` is reached first.
constexpr std::size_t kMaxPickledTensors = 400'000;
constexpr std::size_t kMaxModules = 1'500'000;
/// The most bytes for the names and shapes of all tensors together.
constexpr std::size_t kMaxNameBytes = 200'000'000;
constexpr std::size_t kMaxDimensions = 64;

} // namespace halfwise
