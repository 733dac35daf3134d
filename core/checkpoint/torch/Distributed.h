#pragma once

// Reads what torch.distributed.checkpoint writes: a folder with a pickle named .metadata, which lists each tensor's
// chunks, and .distcp files, which are sequences of torch.save archives with one chunk each.

#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// Returns whether a file is named like a part of a distributed checkpoint: a .distcp file or its metadata.
bool isDistributedPart(const std::filesystem::path& path);
/// Returns whether a folder holds some or all of the files of a distributed checkpoint.
bool holdsDistributedCheckpoint(const std::filesystem::path& folder);

/// Reads a distributed checkpoint's metadata, and checks that the files which it names exist and are long enough.
Checkpoint readDistributedFolder(const std::filesystem::path& folder);
/// Reads the whole distributed checkpoint that this file is a part of.
Checkpoint readDistributedAround(const MappedFile& part);

} // namespace halfwise
