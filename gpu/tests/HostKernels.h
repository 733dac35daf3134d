#pragma once

#include "gpu/Kernels.h"

namespace halfwise::gpu {

/// Returns kernels that run the CUDA code on host threads and host memory, as on a device with `residentBlocks` blocks.
std::unique_ptr<Kernels> makeHostKernels(std::size_t residentBlocks);

} // namespace halfwise::gpu
