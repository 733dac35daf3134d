#pragma once

// Keeps captures and copies of weights in the cache, and decides whether they can be reused.

#include "app/sources/Cache.h"
#include "app/sources/CaptureRequest.h"
#include "core/base/Progress.h"

namespace halfwise {

struct CachedFile {
    std::filesystem::path path;
    CacheEntry::Pointer entry; ///< A lock that keeps the file in the cache, or null for a file outside the cache.
};

/// A callback that writes a capture to a path, and returns Python's answer. For a source, that has "hub_file" for
/// revision checks, and "read_files".
using CaptureMaker = std::function<Json(const std::filesystem::path&)>;

/// Returns a cached capture if `isReusable`, the capture is undamaged, its inputs are unchanged and a hub model's
/// branch or tag has not moved. Otherwise makes a new one with `make`.
CachedFile cachedCapture(const CaptureRequest& request, bool isReusable, const CaptureMaker& make,
                         const Progress& progress);

/// Returns a checkpoint in a format that Python reads: the file itself, or a cached copy as a PyTorch state dict.
CachedFile weightsForPython(const std::string& path, const Progress& progress);

/// Returns the entry whose folder holds the codes that GPTQ makes from a capture's weights and batches on one device.
CacheEntry::Pointer codesEntryFor(const std::filesystem::path& capture, const std::string& device);

/// Saves the checksum of a new file in a cache entry, beside that file.
void saveChecksum(const std::filesystem::path& file);
/// Returns true if the file exists and matches the checksum that `saveChecksum` saved.
bool isIntact(const std::filesystem::path& file);

} // namespace halfwise
