#pragma once

#include "gpu/Kernels.h"

namespace halfwise::gpu {

constexpr int kPacketBytes = 16; // the widest load

constexpr std::size_t widthOf(DType dtype)
{
    return isHalf(dtype) ? 2 : dtype == DType::Fp32 ? 4 : 8;
}

/// One position in two tensors, as an offset in values from the start of each.
struct Offsets {
    std::size_t first;
    std::size_t second;
};

/// The order in which a kernel visits the positions of two views of one shape; a scan passes the same view twice. The
/// first `leading` positions are read singly, then come `packets` aligned vector loads, and the rest is read singly.
struct Walk {
    struct Axis {
        std::size_t size;
        Offsets stride;
    };

    Axis axes[kMaxAxes]; ///< The tensor axes that the kernel loops over, innermost first.
    int rank;
    std::size_t places;
    std::size_t repeats; ///< How often each visited value counts: the product of the axes broadcast in both tensors.
    std::size_t leading;
    std::size_t packets;

    bool isAdjacent() const { return rank == 1 && axes[0].stride.first == 1 && axes[0].stride.second == 1; }

    HALFWISE_PORTABLE Offsets offsetsOf(std::size_t place) const
    {
        Offsets at{0, 0};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
        for (int axis = 0; axis < rank; ++axis) {
            const std::size_t outer = axis + 1 < rank ? place / axes[axis].size : 0;
            const std::size_t inner = place - outer * axes[axis].size;
            at.first += inner * axes[axis].stride.first;
            at.second += inner * axes[axis].stride.second;
            place = outer;
        }
        return at;
    }
};

/// Plans the order in which a kernel reads two tensors: the memory order of `second` where they differ. Vector loads
/// are sized for the wider dtype. Throws std::invalid_argument for tensors that the kernels do not take.
Walk planWalk(const View& first, const View& second);

} // namespace halfwise::gpu
