#pragma once

// For what no reader takes: an error that says what it seems to be, and what to do next.

#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

[[noreturn]] void refuseForeignFile(const MappedFile& file);
[[noreturn]] void refuseForeignArchive(const ZipArchive& zip);
[[noreturn]] void refuseForeignFolder(const std::filesystem::path& folder);

} // namespace halfwise
