#pragma once

#include "app/jobs/exporting/ExportJob.h"

namespace halfwise {

/// Throws if the export cannot be written to its destination, or would lose something by replacing what is there.
void checkExportDestination(const Model& model, const ModuleTree& tree, const ExportOptions& options);

} // namespace halfwise
