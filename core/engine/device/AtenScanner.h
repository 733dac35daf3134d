#pragma once

#include "core/engine/device/Scanner.h"

namespace halfwise {

/// Measures on `device` with PyTorch's own operators, for a GPU on which the kernels cannot be used. It reads each
/// value many times, but like them it waits for the device only in `collect` and `collectDeviations`.
std::unique_ptr<Scanner> makeAtenScanner(at::Device device);

} // namespace halfwise
