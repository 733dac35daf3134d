#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

bool isNpz(const ZipArchive& zip);
/// Slashes in the arrays' names become dots. An array of objects is never unpickled.
Checkpoint readNpz(const ZipArchive& zip);

} // namespace halfwise
