#pragma once

#include "core/engine/device/Scanner.h"
#include "gpu/Kernels.h"

namespace halfwise {

/// Gives each tensor to one of the kernels, with a record on `device`. The records come back in one copy.
/// The kernels must run in order with LibTorch's own work there, since its allocator reuses memory in that order.
std::unique_ptr<Scanner> makeKernelScanner(at::Device device, std::unique_ptr<gpu::Kernels> kernels);

} // namespace halfwise
