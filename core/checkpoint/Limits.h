#pragma once

// What the readers refuse. Each limit is far above what real files need; docs/checkpoints.md lists them.

#include <cstddef>
#include <cstdint>

namespace halfwise {

/// Of a safetensors header, as in the format's own library, and of a folder's index.
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// Of a JSON file within a .pt2 archive.
constexpr std::uint64_t kMaxProgramBytes = 1'000'000'000;
constexpr std::uint64_t kMaxPickleBytes = 4'000'000'000;
constexpr std::size_t kMaxPickleValues = 30'000'000;
/// Of containers in a pickle, and of groups in an HDF5 file.
constexpr int kMaxNesting = 1000;
constexpr std::size_t kMaxTensors = 1'000'000;
/// Of all names together.
constexpr std::size_t kMaxNameBytes = 200'000'000;
constexpr std::size_t kMaxDimensions = 64;

} // namespace halfwise
