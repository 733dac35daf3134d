// Takes the place of CudaScanner.cpp in a build without nvcc, or against a PyTorch without CUDA.

#include "core/engine/device/Scanner.h"

namespace halfwise {

std::unique_ptr<Scanner> makeCudaScanner(at::Device /*device*/)
{
    return nullptr;
}

} // namespace halfwise
