#pragma once

#include "core/checkpoint/Checkpoint.h"

#include <set>

namespace halfwise {

inline const std::string kConfigName = "config.json";
inline const std::string kAdapterConfigName = "adapter_config.json";

/// What goes into an exported folder beside the converted weights.
struct FolderContents {
    std::vector<SideFile> files;
    std::vector<std::string> leftOut; ///< a folder's name ends in a slash
    std::vector<std::string> notes;

    /// Null if there is none.
    const SideFile* find(std::string_view name) const;
};

/// Its one file, or its index and its shards, and the files that it links to.
std::set<std::filesystem::path> filesOf(const Checkpoint& checkpoint);

SideFile sideFileAt(const std::filesystem::path& folder, const std::filesystem::path& path);

/// Whether a loader reads a file of this name beside the weights: a configuration, a tokenizer or a processor.
bool isLoaderFile(const std::string& name);

/// What the model in a folder needs beside its `weights`: the loader's files, the code that they name, its licence and
/// its card, and its further modules. All else is left out, as is whatever a link points to outside the folder.
FolderContents modelFilesIn(const std::filesystem::path& folder, const std::set<std::filesystem::path>& weights);

/// The same for the folder that the checkpoint lies in, or for what a capture has kept of one.
FolderContents folderContentsOf(const Checkpoint& checkpoint);

} // namespace halfwise
