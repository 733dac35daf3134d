#pragma once

// Checkpoints of several files, as the Hugging Face libraries save them.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// A repository of the hub's cache stands for its main snapshot, and any other folder for itself.
std::filesystem::path snapshotOf(const std::filesystem::path& folder);
/// The file or the index that `from_pretrained` would take, or else the only variant or checkpoint there is. Empty if
/// there is none, or a choice.
std::filesystem::path weightsIn(const std::filesystem::path& folder);
Checkpoint readModelFolder(const std::filesystem::path& folder);

inline const std::string kPipelineIndex = "model_index.json";
/// The folders of a diffusers pipeline that hold weights. Empty for any other folder.
std::vector<std::string> pipelineComponents(const std::filesystem::path& folder);

bool looksLikeIndex(Bytes content);
/// Takes each tensor from the shard that the index names for it.
Checkpoint readShards(const std::shared_ptr<const MappedFile>& index);

/// Whether the name is such as "model-00001-of-00002.safetensors".
bool isShard(const std::filesystem::path& path);
/// Whether the extension is that of a checkpoint, in any framework.
bool isWeightsFile(const std::filesystem::path& path);
/// Whether a name from a file is that of a file inside the folder which it is relative to.
bool staysWithinFolder(const std::filesystem::path& name);

/// The text of the folder's config.json if it has one of the keys, by default those of transformers, timm and
/// diffusers. A training script's has none.
std::string modelConfigIn(const std::filesystem::path& folder,
                          const std::vector<std::string>& keys = {"model_type", "pretrained_cfg",
                                                                  "_diffusers_version"});

} // namespace halfwise
