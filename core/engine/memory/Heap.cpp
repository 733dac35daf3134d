#include "core/engine/memory/Heap.h"

#include <malloc.h>

namespace halfwise {

void keepFreedMemory()
{
    constexpr int kUsualMappings = 65536;
    constexpr int kLargestFromHeap = 32 << 20; // the most that glibc allows
    constexpr int kKeptAtTheTop = 256 << 20;
    ::mallopt(M_MMAP_MAX, kUsualMappings);
    ::mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
    ::mallopt(M_TRIM_THRESHOLD, kKeptAtTheTop);
}

HeapKeeper::HeapKeeper()
{
    ::mallopt(M_MMAP_MAX, 0);
    ::mallopt(M_TRIM_THRESHOLD, -1);
}

HeapKeeper::~HeapKeeper()
{
    keepFreedMemory();
    ::malloc_trim(0);
}

} // namespace halfwise
