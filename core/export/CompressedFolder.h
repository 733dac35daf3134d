#pragma once

// What an export needs beyond its tensors when the plan has low-bit formats: it is then a compressed-tensors folder.

#include "core/export/Export.h"

namespace halfwise {

/// Returns whether the model is one of transformers, which alone loads such a folder.
bool hasCompressedExport(const Checkpoint& checkpoint);

/// Throws a bad-input error that names the cause, unless plain transformers would load the plan's export to `path` as
/// it was shown. A plan without formats passes.
void checkCompressedExport(const ModuleTree& tree, const PlanToWrite& plan, const Resolution& resolution,
                           const std::filesystem::path& path, bool isInPipeline);

/// Returns a model's JSON configuration with the dtype and the "quantization_config" of a plan that has formats.
std::string withQuantisation(std::string_view config, const ModuleTree& tree, const Plan& plan,
                             const Resolution& resolution);

/// Returns sentences on the runtimes that load the export, and on large weights that no format could reach.
std::vector<std::string> compressedExportNotes(const ModuleTree& tree, const Plan& plan, const Resolution& resolution);

} // namespace halfwise
