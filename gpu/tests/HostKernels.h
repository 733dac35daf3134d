#pragma once

#include "gpu/Kernels.h"

namespace halfwise::gpu {

/// The kernels' own bodies on host threads, over the host's memory, as if on a device that runs so many blocks at once.
std::unique_ptr<Kernels> makeHostKernels(std::size_t residentBlocks);

} // namespace halfwise::gpu
