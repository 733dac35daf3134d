#pragma once

// Errors for input that no reader takes. Each says what the input seems to be, and what to do next.

#include "core/checkpoint/zip/ZipArchive.h"

namespace halfwise {

[[noreturn]] void refuseForeignFile(const MappedFile& file);
[[noreturn]] void refuseForeignArchive(const ZipArchive& zip);
[[noreturn]] void refuseForeignFolder(const std::filesystem::path& folder);

} // namespace halfwise
