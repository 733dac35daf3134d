#pragma once

// Captures of sources and copies of weights in the cache, and what tells whether one can be used again.

#include "app/client/Cache.h"
#include "app/client/PythonJobs.h"

namespace halfwise {

struct CachedFile {
    std::filesystem::path path;
    CacheEntry::Pointer entry; ///< keeps it there; null for a file outside the cache
};

/// Writes a capture to that path. Returns the "hub_file" of Python's answer, which is null unless it came from a hub.
using CaptureMaker = std::function<Json(const std::filesystem::path&)>;

/// An earlier capture if it is undamaged, nothing that it was made from has changed, and the hub has no newer revision.
/// Otherwise a new one, which is always so without `isReusable`.
CachedFile cachedCapture(const CaptureRequest& request, bool isReusable, const CaptureMaker& make,
                         const Progress& progress);

/// Python reads the formats of PyTorch's state dicts. Any other goes into the cache as one, under its own name.
CachedFile weightsForPython(const std::string& path, const Progress& progress);

/// Notes the checksum of a new file in a cache entry.
void saveChecksum(const std::filesystem::path& file);
/// Whether the file exists, and has the checksum that was noted for it.
bool isIntact(const std::filesystem::path& file);

} // namespace halfwise
