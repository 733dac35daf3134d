#pragma once

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

struct NameMatching {
    /// For each tensor of the first checkpoint, the index of its counterpart in the second, if it has one.
    std::vector<std::optional<std::size_t>> counterparts;
    std::array<std::string, 2> prefixes; ///< What was cut from the start of each checkpoint's names.
};

/// Pairs the tensors of two checkpoints. It sees through the wrappers of torch.compile and DistributedDataParallel, the
/// suffixes that ONNX Runtime's quantisers add, and the one prefix on each side whose removal pairs the most tensors.
/// That finds a nested state dict, a weight set and a base model, as `best_prefixes` does in Python for `--weights`.
NameMatching matchNames(const Checkpoint& first, const Checkpoint& second);

} // namespace halfwise
