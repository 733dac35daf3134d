#pragma once

#include "core/analysis/Measurement.h"

namespace halfwise {

/// Returns the step's statement in the model's own code, rewritten so that PyTorch runs it with no repair. The result
/// is empty if the capture lacks the statement, or if what has to be cast is not written in it.
std::string replacementFor(const Step& step, const Repair& repair);

} // namespace halfwise
