#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/torch/TorchPickle.h"

namespace halfwise {

/// The source text of a TorchScript module, such as "__torch__.torch.nn.modules.linear", or an empty one.
using ScriptSources = std::function<std::string(std::string_view module)>;

/// Adds the pickle's tensors to the checkpoint, with the keys and attributes that lead to them joined by dots after
/// `prefix`. A pickled module gives the names of its state dict, and its classes. Returns the call behind each tensor
/// that was added; a quantised tensor's scale has none.
std::vector<std::optional<std::size_t>> nameTensors(const TorchPickle& pickle, const std::string& prefix,
                                                    const ScriptSources& sources, Checkpoint& checkpoint);

} // namespace halfwise
