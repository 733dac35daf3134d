#include "gpu/tests/HostKernels.h"

#include "gpu/tests/HostThreads.h"

#include "gpu/KernelChoice.cuh"

namespace halfwise::gpu {
namespace {

HostDevice& hostDevice()
{
    static HostDevice device(kBlockThreads);
    return device;
}

struct ThreadLauncher {
    std::size_t residentBlocks;

    template <class... Arguments>
    void launch(void (*kernel)(Walk, Arguments...), const Walk& walk, Arguments... arguments) const
    {
        hostDevice().launch(blocksFor(walk, residentBlocks), [&] { kernel(walk, arguments...); });
    }
};

} // namespace

std::unique_ptr<Kernels> makeHostKernels(std::size_t residentBlocks)
{
    return std::make_unique<KernelsOn<ThreadLauncher>>(ThreadLauncher{residentBlocks});
}

} // namespace halfwise::gpu
