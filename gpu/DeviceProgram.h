#pragma once

// Support for the programs that use the kernels without LibTorch: the test on a device, and the benchmark.

#include "gpu/Kernels.h"

#include <cuda_runtime.h>

#include <cstdio>

namespace halfwise::gpu {

inline std::shared_ptr<std::byte> zerosOnDevice(std::size_t bytes)
{
    void* start = nullptr;
    checkCuda(cudaMalloc(&start, bytes));
    std::shared_ptr<std::byte> memory(static_cast<std::byte*>(start), [](std::byte* held) { cudaFree(held); });
    checkCuda(cudaMemset(start, 0, bytes));
    return memory;
}

/// Copies bytes between any two of host and device memory, after the work that is queued on the default stream.
inline void copyInOrder(void* to, const void* from, std::size_t bytes)
{
    checkCuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

/// Calls `work` with kernels on the first GPU's default stream, and with that GPU's properties. Returns an exit status:
/// that of `work`, 1 if CUDA fails, or 77 if there is no GPU, which CTest reports as skipped.
template <class Work>
int runOnFirstGpu(const Work& work)
{
    int devices = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&devices); status != cudaSuccess || devices == 0) {
        std::fprintf(stderr, "There is no GPU to run on (%s). Check 'nvidia-smi'.\n", cudaGetErrorString(status));
        return 77;
    }
    try {
        cudaDeviceProp properties{};
        checkCuda(cudaGetDeviceProperties(&properties, 0));
        return work(makeCudaKernels(0, [] { return nullptr; }), properties);
    } catch (const CudaError& error) {
        std::fprintf(stderr, "The GPU failed: %s.\n", error.what());
        return 1;
    }
}

} // namespace halfwise::gpu
