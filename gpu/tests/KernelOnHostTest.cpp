// Runs the kernels' own bodies on host threads. It shows that the logic is right, and nothing about a real device.

#include "gpu/tests/HostKernels.h"
#include "gpu/tests/KernelCases.h"

#include <sys/mman.h>

using namespace halfwise::gpu;

namespace {

/// Pages that are only read all share the kernel's page of zeros, so gigabytes of them take no memory.
std::shared_ptr<std::byte> mapZeros(std::size_t bytes)
{
    void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        throw std::bad_alloc();
    ::madvise(start, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { ::munmap(mapped, bytes); }};
}

Rig hostRig(std::size_t residentBlocks)
{
    return {makeHostKernels(residentBlocks), mapZeros,
            [](void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }};
}

} // namespace

int main()
{
    // With room for one block only, it is the launch's own rule that must keep the 32-bit tallies from wrapping.
    const int failures = checkViews(hostRig(2)) + checkLength(hostRig(3), 30011) + checkPast32Bits(hostRig(1));
    return failures == 0 ? 0 : 1;
}
