#pragma once

// The folders in which captures of sources and copies of weights are kept: their keys and their upkeep.

#include "app/client/PythonJobs.h"

namespace halfwise {

/// It changes with all that the capture depends on. One that `isPrivate` belongs to this process while that lives, so
/// that making it again disturbs no other.
std::filesystem::path cachePath(const CaptureRequest& request, bool isPrivate);

/// Python reads the formats of PyTorch's state dicts. Any other goes into the cache as one, under its own name, and
/// stays for a day after its last use.
std::string weightsForPython(const std::string& path, const Progress& progress);

/// Whether the capture exists, and the checkpoint that holds its weights is unchanged. Counts as a use of it.
bool reuseCapture(const std::filesystem::path& capture);

/// Its further traces, which belong to that very capture.
void removeSupplements(const std::filesystem::path& capture);

/// Removes the captures that were used longest ago, until 10 GB are left. Those of the last day stay, since a window
/// may have them open.
void trimCaptures(const std::filesystem::path& folder);

} // namespace halfwise
