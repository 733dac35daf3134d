#pragma once

#include "gpu/Kernels.h"

namespace halfwise::gpu {

/// The kernels and the memory that the test cases run on: host threads, or a device.
struct Rig {
    std::unique_ptr<Kernels> kernels;
    /// Allocates zeroed memory that the kernels can read, at an address that is a multiple of 16.
    std::shared_ptr<std::byte> (*allocate)(std::size_t bytes);
    /// Copies bytes to or from memory that `allocate` returned, once the kernels have finished.
    void (*copy)(void* to, const void* from, std::size_t bytes);
};

// These functions check both kernels against the definitions in core/numeric. Each prints and counts its failures.

/// Tests the kernels on each dtype, pair of dtypes and `ProbeKind`, at odd sizes, offsets and fixed or random strides.
int checkViews(const Rig& rig);
/// Tests the kernels on `count` contiguous values of each plan dtype and `ProbeKind`.
int checkLength(const Rig& rig, std::int64_t count);
/// Tests the kernels on counts, positions and offsets past 2^32. It allocates 8 GiB, and writes to a few pages of them.
int checkPast32Bits(const Rig& rig);

} // namespace halfwise::gpu
