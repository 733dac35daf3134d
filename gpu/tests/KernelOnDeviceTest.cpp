// Runs the cases of the host's test on the first GPU, with enough values besides to fill it.

#include "gpu/DeviceProgram.h"
#include "gpu/tests/KernelCases.h"

using namespace halfwise::gpu;

int main()
{
    return runOnFirstGpu([](std::unique_ptr<Kernels> kernels, const cudaDeviceProp& gpu) {
        const Rig rig{std::move(kernels), zerosOnDevice, copyInOrder};
        int failures = checkViews(rig) + checkLength(rig, 12000017);
        if (gpu.totalGlobalMem > 10ULL << 30U)
            failures += checkPast32Bits(rig);
        else
            std::printf("Past 2^32: left out, since %s has less than 10 GiB\n", gpu.name);
        return failures == 0 ? 0 : 1;
    });
}
