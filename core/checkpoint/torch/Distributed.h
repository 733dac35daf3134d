#pragma once

// What torch.distributed.checkpoint writes: a folder with a pickle named .metadata, which lists each tensor's chunks,
// and .distcp files, in which one torch.save archive follows another, each with one chunk.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Whether the name is that of a .distcp file or of their metadata.
bool isDistributedPart(const std::filesystem::path& path);
/// Whether the folder holds the files of such a checkpoint, all of them or some.
bool holdsDistributedCheckpoint(const std::filesystem::path& folder);

/// Reads the metadata, and checks that the files which it names are there and long enough.
Checkpoint readDistributedFolder(const std::filesystem::path& folder);
/// The checkpoint that this file is a part of.
Checkpoint readDistributedAround(const MappedFile& part);

} // namespace halfwise
