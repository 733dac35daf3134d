#pragma once

// The upkeep of the folder in which captures of sources are kept.

#include <filesystem>

namespace halfwise {

/// Whether the capture exists, and the checkpoint that holds its weights is unchanged. Counts as a use of it.
bool reuseCapture(const std::filesystem::path& capture);

/// Its further traces, which belong to that very capture.
void removeSupplements(const std::filesystem::path& capture);

/// Removes the captures that were used longest ago, until 10 GB are left. Those of the last day stay, since a window
/// may have them open.
void trimCaptures(const std::filesystem::path& folder);

} // namespace halfwise
