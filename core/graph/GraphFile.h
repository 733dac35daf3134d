#pragma once

#include "core/base/Progress.h"

#include <filesystem>

namespace halfwise {

struct Graph;

/// Reads a .pt2 file's graph as `Graph::load` does. It reports each trace, and can be cancelled between two.
std::shared_ptr<const Graph> readGraphFile(const std::filesystem::path& path, const Progress& progress);

} // namespace halfwise
