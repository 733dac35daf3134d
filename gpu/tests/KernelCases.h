#pragma once

#include "gpu/Kernels.h"

namespace halfwise::gpu {

/// Where the cases run: on host threads, or on a device.
struct Rig {
    std::unique_ptr<Kernels> kernels;
    /// Zeros, at an address that is a multiple of 16.
    std::shared_ptr<std::byte> (*allocate)(std::size_t bytes);
    /// To or from that memory, once the kernels have finished.
    void (*copy)(void* to, const void* from, std::size_t bytes);
};

// These check both kernels against the definitions in core/numeric. Each prints what is wrong, and returns how much.

/// Every dtype, pair of dtypes and kind of values, at odd sizes and offsets, in chosen views and seeded random ones.
int checkViews(const Rig& rig);
/// So many adjacent values of every dtype and kind.
int checkLength(const Rig& rig, std::int64_t count);
/// Counts, places and offsets past 2^32. It allocates 8 GiB, and writes to a few pages of them.
int checkPast32Bits(const Rig& rig);

} // namespace halfwise::gpu
