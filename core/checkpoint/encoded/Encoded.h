#pragma once

// What the readers of quantised files share.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Returns a tensor that its file holds quantised, and whose dequantised values `values` gives.
StoredTensor encodedTensor(std::string name, TensorData values, Encoding encoding);

/// Returns a quantised tensor whose encoding Halfwise cannot decode. Its dtype is none that a scan takes, and reading
/// it throws a bad-input error that begins with `subject`.
StoredTensor undecodableTensor(std::string name, std::vector<std::int64_t> shape, Encoding encoding,
                               std::string_view subject);
bool isUndecodable(const StoredTensor& tensor);

/// Returns whether any tensor of a checkpoint has an encoding.
bool hasEncodings(const Checkpoint& checkpoint);
/// Returns a checkpoint whose quantised tensors count as plain ones, so that an export writes their dequantised values.
Checkpoint withoutEncodings(Checkpoint checkpoint);

/// Passes `count` values of `dtype` to `consume`, a piece at a time. `fill` writes a run of them, and is called from
/// several threads at once, so it must not throw. Each run starts at a multiple of `kDecodedRun`, and is no longer.
/// `done` hears of each piece before `consume` does.
void decodeInPieces(std::uint64_t count, DType dtype,
                    const std::function<void(std::uint64_t first, std::size_t count, std::byte* values)>& fill,
                    const std::function<void(std::uint64_t first, std::size_t count)>& done, const ByteSink& consume);
constexpr std::size_t kDecodedRun = 4096;

} // namespace halfwise
