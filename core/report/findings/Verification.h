#pragma once

#include "core/base/Json.h"

namespace halfwise {

/// Whether a result is what the live model gives in PyTorch, or only a prediction from merged traces.
struct Verification {
    /// True if the engine's outputs equal those of the live model under the plan. Empty if not compared.
    std::optional<bool> equal;
    bool isRecorded = false; ///< True if the traces were recorded from the live model under this very plan.
    std::string detail;      ///< A clause on how the outputs differ from PyTorch's, or why none were compared.
    bool isPending = false;  ///< True for a quick prediction, which a run without `RunOptions::predicts` confirms.

    std::string_view mark() const { return equal.value_or(false) ? "Verified" : "Predicted"; }
    /// Returns a sentence that says whether the run is verified or only predicted, and why.
    std::string sentence() const;
};
HALFWISE_DECLARE_JSON(Verification);

} // namespace halfwise
