#pragma once

// Checkpoints of several files, as the Hugging Face libraries save them.

#include "core/base/Json.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

inline const std::string kAdapterConfigName = "adapter_config.json";
inline const std::string kAdapterWeightsName = "adapter_model.safetensors";

/// Returns whether a folder holds a PEFT adapter, by itself or beside its base model.
bool holdsAdapter(const std::filesystem::path& folder);
/// Returns whether a checkpoint is the weights file of a PEFT adapter.
bool isAdapter(const Checkpoint& checkpoint);

/// Returns the snapshot of the "main" revision for a repository in the Hugging Face cache, and otherwise `folder`.
std::filesystem::path snapshotOf(const std::filesystem::path& folder);
/// Returns the file or index in a folder that `from_pretrained` would load, or else the folder's only variant or
/// checkpoint. The path is empty if the folder has none, or has several to choose from.
std::filesystem::path weightsIn(const std::filesystem::path& folder);
/// Reads what `weightsIn` finds, or else a distributed checkpoint, or else the only GGUF or ONNX model.
Checkpoint readModelFolder(const std::filesystem::path& folder);

inline const std::string kPipelineIndex = "model_index.json";
/// Returns the names of a diffusers pipeline's subfolders that hold weights, or none for any other folder.
std::vector<std::string> pipelineComponents(const std::filesystem::path& folder);

bool looksLikeIndex(Bytes content);
/// Reads a sharded checkpoint, taking each tensor from the shard that the index names for it.
Checkpoint readShards(const std::shared_ptr<const MappedFile>& index);

/// Returns whether a file is named like a shard, such as "model-00001-of-00002.safetensors".
bool isShard(const std::filesystem::path& path);
/// Returns whether a file is named like a checkpoint of any framework, or like an index of shards.
bool isWeightsFile(const std::filesystem::path& path);
/// Returns whether a relative path from an untrusted file names a file inside the folder that it is relative to.
bool staysWithinFolder(const std::filesystem::path& name);

/// Returns the text of the folder's config.json if that has one of the keys, and otherwise an empty string. The default
/// keys tell a model of transformers, timm or diffusers from a training script's configuration.
std::string modelConfigIn(const std::filesystem::path& folder,
                          const std::vector<std::string>& keys = {"model_type", "pretrained_cfg",
                                                                  "_diffusers_version"});
/// Parses a configuration as Python writes it: any Infinity or NaN becomes a zero.
Json parseModelConfig(std::string text, std::string_view subject);

} // namespace halfwise
