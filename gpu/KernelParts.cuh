#pragma once

// The parts that both kernels share. They use only the built-ins that tests/HostThreads.h provides, so the same code
// runs on a CPU. Their namespace is unnamed, so that one program can hold the device build and the host build.

#include "gpu/Walk.h"

#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace halfwise::gpu {
namespace {

constexpr int kBlockThreads = 256;
constexpr int kWarpThreads = 32;
constexpr int kBlockWarps = kBlockThreads / kWarpThreads;

struct Fp16 {
    std::uint16_t bits;
};

struct Bf16 {
    std::uint16_t bits;
};

/// The type that the kernels compute in for these stored types: double if any of them is double, and otherwise float.
template <class... Stored>
using RealFor = std::conditional_t<(std::is_same_v<Stored, double> || ...), double, float>;

__device__ inline float widened(Fp16 value)
{
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(value.bits));
#else
    return fromFp16(value.bits);
#endif
}

__device__ inline float widened(Bf16 value)
{
    return fromBf16(value.bits);
}

__device__ inline float widened(float value)
{
    return value;
}

__device__ inline double widened(double value)
{
    return value;
}

/// Contiguous values that one load fetches. Their address must be a multiple of their total size.
template <class Stored, int Length>
struct Packet {
    static constexpr std::size_t kBytes = Length * sizeof(Stored);
    using Word = std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, unsigned>>;
    static_assert(sizeof(Word) == kBytes);

    Word word;

    static __device__ Packet load(const Stored* address) { return {__ldg(reinterpret_cast<const Word*>(address))}; }

    template <class Real>
    __device__ void unpack(Real (&values)[Length]) const
    {
        Stored stored[Length];
        memcpy(stored, &word, kBytes);
#pragma unroll
        for (int i = 0; i < Length; ++i)
            values[i] = widened(stored[i]);
    }
};

/// Visits this GPU thread's share of a tensor's positions: `addOne(offsets)` for single values, and
/// `addPacket(load(offsets))` for the values of one vector load.
template <int Length, bool Adjacent, class AddOne, class Load, class AddPacket>
__device__ void takeShare(const Walk& walk, const AddOne& addOne, const Load& load, const AddPacket& addPacket)
{
    const auto offsetsOf = [&](std::size_t place) { return Adjacent ? Offsets{place, place} : walk.offsetsOf(place); };
    const std::size_t thread = std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x;
    const std::size_t threads = std::size_t{gridDim.x} * kBlockThreads;

    const std::size_t packed = walk.packets * Length;
#pragma unroll 1
    for (std::size_t single = thread; single < walk.places - packed; single += threads)
        addOne(offsetsOf(single < walk.leading ? single : single + packed));
    if (thread >= walk.packets)
        return;

    auto following = load(offsetsOf(walk.leading + thread * Length));
#pragma unroll 1
    for (std::size_t index = thread; index < walk.packets;) {
        const auto current = following;
        index += threads;
        if (index < walk.packets) // its latency hides behind the work on the current one
            following = load(offsetsOf(walk.leading + index * Length));
        addPacket(current);
    }
}

__device__ inline double joined(double a, double b, bool byMaximum)
{
    return byMaximum ? fmax(a, b) : a + b;
}

/// Reduces `value` over each warp, by sum or by maximum, into `byWarp`. Every thread of the block must call this.
__device__ inline void gatherInWarp(double value, bool byMaximum, double (&byWarp)[kBlockWarps])
{
    for (int distance = kWarpThreads / 2; distance > 0; distance /= 2)
        value = joined(value, __shfl_xor_sync(~0U, value, distance), byMaximum);
    if (threadIdx.x % kWarpThreads == 0)
        byWarp[threadIdx.x / kWarpThreads] = value;
}

__device__ inline double acrossWarps(const double (&byWarp)[kBlockWarps], bool byMaximum)
{
    double value = byWarp[0];
    for (int warp = 1; warp < kBlockWarps; ++warp)
        value = joined(value, byWarp[warp], byMaximum);
    return value;
}

} // namespace
} // namespace halfwise::gpu
