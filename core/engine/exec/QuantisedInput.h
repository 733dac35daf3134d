#pragma once

#include "core/engine/exec/Tensors.h"
#include "core/numeric/lowbit/LowBitFormat.h"

namespace halfwise {

/// Returns the values that a layer's input has in a format of `LowBitFormat::ofInputs`. It computes on the input's
/// device without waiting for it, and gives the same bits on each.
at::Tensor quantisedInput(const at::Tensor& input, const LowBitFormat& format);

} // namespace halfwise
