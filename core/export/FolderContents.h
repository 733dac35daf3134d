#pragma once

#include "core/checkpoint/Checkpoint.h"

#include <set>

namespace halfwise {

inline const std::string kConfigName = "config.json";

/// The files that go into an exported folder beside the converted weights.
struct FolderContents {
    std::vector<SideFile> files;
    std::vector<std::string> leftOut; ///< The model's files and folders that are not exported. Folders end in a slash.
    std::vector<std::string> notes;

    /// Returns the file with this name among those to export beside the weights, or null.
    const SideFile* find(std::string_view name) const;
};

/// Returns all files of a checkpoint: its own file or index, its shards, and the files that it links to.
std::set<std::filesystem::path> filesOf(const Checkpoint& checkpoint);

SideFile sideFileAt(const std::filesystem::path& folder, const std::filesystem::path& path);

/// Returns whether a loader reads a file of this name beside the weights: a configuration, a tokenizer or a processor.
bool isLoaderFile(const std::string& name);

/// Collects what the model in a folder needs beside its `weights`: the loader's files, the code that they name, the
/// licence, the model card and further modules. All else is left out, as is any link's target outside the folder.
FolderContents modelFilesIn(const std::filesystem::path& folder, const std::set<std::filesystem::path>& weights);

/// Collects the files that a checkpoint's model needs beside its weights, from its folder or from a capture's copies.
FolderContents folderContentsOf(const Checkpoint& checkpoint);

/// Returns whether a key is one of a PEFT adapter, whose file names each tensor as within PEFT's two wrappers.
inline bool isAdapterKey(std::string_view key)
{
    return key.starts_with("base_model.model.");
}

/// Returns whether a capture's model has an adapter beside its base model's weights.
inline bool hasAdapterKeys(const Origin& origin)
{
    return std::ranges::any_of(origin.names, [](const auto& entry) { return isAdapterKey(entry.first); });
}

/// Returns the text of the config.json among those files, or an empty text.
std::string modelConfigOf(const Checkpoint& checkpoint);

} // namespace halfwise
