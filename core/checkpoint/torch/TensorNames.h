#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/torch/TorchPickle.h"

namespace halfwise {

/// Returns the code of a TorchScript module, such as "__torch__.torch.nn.modules.linear", or an empty string.
using ScriptSources = std::function<std::string(std::string_view module)>;

/// Adds the pickle's tensors to the checkpoint. Each is named by `prefix` and the keys and attributes that lead to it,
/// joined by dots. A pickled nn.Module adds its state dict's names and its submodules' classes. Returns for each added
/// tensor its index in `TorchPickle::calls`; a quantised tensor's scale has none.
std::vector<std::optional<std::size_t>> nameTensors(const TorchPickle& pickle, const std::string& prefix,
                                                    const ScriptSources& sources, Checkpoint& checkpoint);

} // namespace halfwise
