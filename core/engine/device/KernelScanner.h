#pragma once

#include "core/engine/device/Scanner.h"
#include "gpu/Kernels.h"

namespace halfwise {

/// Returns a scanner that hands each tensor to one of `kernels`, keeps the results on `device` and reads them back in
/// one copy. The kernels must run in order with LibTorch's own work on that device, since its allocator reuses memory
/// in that order.
std::unique_ptr<Scanner> makeKernelScanner(at::Device device, std::unique_ptr<gpu::Kernels> kernels);

} // namespace halfwise
