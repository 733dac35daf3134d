#pragma once

#include "core/report/RunReport.h"

namespace halfwise {

/// Returns the finding that the verdict blames if it arises at a place in the model, and null if it is about the
/// outputs as a whole or the run is safe. The root module has an empty path too, so its findings name an operator.
inline const Finding* placedCauseOf(const RunReport& report)
{
    const Finding* cause = report.firstCause();
    return cause && !(cause->module.empty() && cause->op.empty()) ? cause : nullptr;
}

} // namespace halfwise
