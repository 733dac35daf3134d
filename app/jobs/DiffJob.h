#pragma once

#include "core/diff/CheckpointDiff.h"

#include <filesystem>

namespace halfwise {

/// Opens two checkpoints on this machine, as files or folders of any formats, and compares the second with the first.
/// It needs neither the engine nor Python.
CheckpointDiff diffJob(const std::filesystem::path& first, const std::filesystem::path& second,
                       const Progress& progress);

} // namespace halfwise
