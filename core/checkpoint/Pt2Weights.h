#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/checkpoint/ZipArchive.h"

namespace halfwise {

/// `zip` has entered its root folder.
bool looksLikePt2(const ZipArchive& zip);

/// With its graph if that can be run. Otherwise its weights alone, from any version of torch.export, and a first note
/// that says why.
Checkpoint readPt2(const std::shared_ptr<const ZipArchive>& zip);

} // namespace halfwise
