#pragma once

#include "core/checkpoint/Checkpoint.h"

#include <set>

namespace halfwise {

/// What goes into an exported folder beside the converted weights.
struct FolderContents {
    std::vector<SideFile> files;
    std::vector<std::string> leftOut;
};

/// Its one file, or its index and its shards.
std::set<std::filesystem::path> filesOf(const Checkpoint& checkpoint);

/// What transformers reads beside the weights. app/python/halfwise/origins.py has the same list.
bool isSideFile(const std::string& name, bool hasOwnCode);

/// Of a folder, everything but other copies of the weights, other checkpoints, data and hidden folders. Of a file or a
/// capture, the configuration and the tokenizer that it came with.
FolderContents folderContentsOf(const Checkpoint& checkpoint);

} // namespace halfwise
