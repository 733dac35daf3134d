#include "core/engine/device/KernelScanner.h"

#include <c10/cuda/CUDAStream.h>

namespace halfwise {

std::unique_ptr<Scanner> makeCudaScanner(at::Device device)
{
    // Each thread has its own current stream, and gradients are scanned on autograd's.
    const auto stream = [device] { return c10::cuda::getCurrentCUDAStream(device.index()).stream(); };
    return makeKernelScanner(device, gpu::makeCudaKernels(device.index(), stream));
}

} // namespace halfwise
