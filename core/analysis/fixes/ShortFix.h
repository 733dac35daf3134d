#pragma once

#include "core/plan/Resolution.h"
#include "core/plan/edits/Edit.h"

namespace halfwise {

/// Returns a fix that makes the edits in fewer and shorter rules than `fixOf`, or that same fix if it is short already.
/// Its patterns may also widen other modules that hold next to no weights, so a run has to confirm it.
Fix shortFixOf(const Edits& edits, const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
