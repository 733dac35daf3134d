#include "gpu/KernelChoice.cuh"

#include <cuda_runtime.h>

#include <map>

namespace halfwise::gpu {
namespace {

/// How many blocks of a kernel the current device, which is `device`, runs at once.
std::size_t residentBlocks(const void* kernel, int device)
{
    thread_local std::map<std::pair<const void*, int>, std::size_t> known;
    std::size_t& blocks = known[{kernel, device}];
    if (blocks == 0) {
        int multiprocessors = 0;
        int blocksEach = 0;
        checkCuda(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
        checkCuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocksEach, kernel, kBlockThreads, 0));
        blocks = static_cast<std::size_t>(multiprocessors) * static_cast<std::size_t>(blocksEach);
    }
    return blocks;
}

struct StreamLauncher {
    int device;
    std::function<void*()> stream;

    /// The launch's own status is checked, so no earlier error is blamed on it.
    template <class... Arguments>
    void launch(void (*kernel)(Walk, Arguments...), Walk walk, Arguments... arguments) const
    {
        checkCuda(cudaSetDevice(device)); // this runtime is not the caller's, and the thread may be new to it
        const auto* entry = reinterpret_cast<const void*>(kernel);
        void* addresses[] = {&walk, &arguments...};
        checkCuda(cudaLaunchKernel(entry, blocksFor(walk, residentBlocks(entry, device)), kBlockThreads, addresses, 0,
                                   static_cast<cudaStream_t>(stream())));
    }
};

} // namespace

void checkCuda(int status)
{
    const auto cause = static_cast<cudaError_t>(status);
    if (cause != cudaSuccess)
        throw CudaError(std::string(cudaGetErrorString(cause)) + ", " + cudaGetErrorName(cause));
}

std::unique_ptr<Kernels> makeCudaKernels(int device, std::function<void*()> stream)
{
    return std::make_unique<KernelsOn<StreamLauncher>>(StreamLauncher{device, std::move(stream)});
}

} // namespace halfwise::gpu
