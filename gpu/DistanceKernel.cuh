#pragma once

// The kernel that compares values with their reference.

#include "gpu/KernelParts.cuh"

namespace halfwise::gpu {
namespace {

/// One GPU thread's share of a tensor's deviation from its reference, accumulated in registers.
template <class Real>
struct ThreadDistance {
    Real least;
    Deviation total = {};
    float ordinaryPeak = 0; ///< The largest reference magnitude that `addOrdinary` saw. Floats compare faster on GPUs.

    /// Adds the deviation of one vector load's values by a fast path, if they are finite and their squares fit a float.
    /// Otherwise adds nothing and returns false.
    template <int Length>
    __device__ bool addOrdinary(const float (&values)[Length], const float (&reference)[Length])
    {
        float squares = 0;
        float referenceSquares = 0;
        float widest = 0;
        float peak = 0;
        bool anyZero = false;
#pragma unroll
        for (int i = 0; i < Length; ++i) {
            const float difference = values[i] - reference[i];
            squares = fmaf(difference, difference, squares);
            referenceSquares = fmaf(reference[i], reference[i], referenceSquares);
            widest = fmaxf(widest, fabsf(difference));
            peak = fmaxf(peak, fabsf(reference[i]));
            anyZero |= values[i] == 0;
        }
        if (!isSoundInFloats(squares, widest) || !isSoundInFloats(referenceSquares, peak))
            return false;

        total.squares += squares;
        total.referenceSquares += referenceSquares;
        ordinaryPeak = fmaxf(ordinaryPeak, peak);
        if (anyZero) {
#pragma unroll
            for (int i = 0; i < Length; ++i)
                total.addIfFlushed(values[i], fabsf(reference[i]), least);
        }
        return true;
    }

    template <class Stored, class Reference, int Length>
    __device__ void addPackets(const Packet<Stored, Length>& got, const Packet<Reference, Length>& wanted)
    {
        Real values[Length];
        Real reference[Length];
        got.unpack(values);
        wanted.unpack(reference);
        if constexpr (std::is_same_v<Real, float>) {
            if (addOrdinary(values, reference))
                return;
        }
#pragma unroll
        for (int i = 0; i < Length; ++i)
            total.add(values[i], reference[i], least);
    }
};

/// One thread block's share of a tensor's deviation from its reference, in shared memory. 32-bit counts suffice, since
/// no block gets 2^32 values.
struct BlockDistance {
    static constexpr int kSums = 3;
    static constexpr int kCounts = 3;

    double reals[kSums + 1][kBlockWarps]; ///< Each warp's three sums of squares, then its largest reference magnitude.
    std::uint32_t counts[kCounts];
};

/// Reduces the threads' distances over each warp and the block, and adds them to `record` with at most one global
/// atomic per field. The block's counts must have been cleared.
__device__ inline void flushDistance(const Deviation& own, BlockDistance& block, std::size_t repeats, Deviation* record)
{
    constexpr int kSums = BlockDistance::kSums;
    const double reals[] = {own.squares, own.referenceSquares, own.flushedSquares, own.peak};
    const Deviation::Count counts[] = {own.nonFinite, own.overflowed, own.flushed};
#pragma unroll
    for (int field = 0; field <= kSums; ++field)
        gatherInWarp(reals[field], field == kSums, block.reals[field]);
#pragma unroll
    for (int field = 0; field < BlockDistance::kCounts; ++field) {
        if (counts[field] != 0)
            atomicAdd(&block.counts[field], static_cast<std::uint32_t>(counts[field]));
    }
    __syncthreads();

    const int field = static_cast<int>(threadIdx.x);
    if (field > kSums)
        return;
    const double value = acrossWarps(block.reals[field], field == kSums);
    if (field == kSums) { // doubles that are not negative sort as their bits do
        atomicMax(reinterpret_cast<Deviation::Count*>(&record->peak), sameBits<Deviation::Count>(value));
        return;
    }
    double* sum = field == 0 ? &record->squares : field == 1 ? &record->referenceSquares : &record->flushedSquares;
    Deviation::Count* count = field == 0 ? &record->nonFinite : field == 1 ? &record->overflowed : &record->flushed;
    if (value != 0)
        atomicAdd(sum, value * static_cast<double>(repeats));
    if (block.counts[field] != 0)
        atomicAdd(count, Deviation::Count{block.counts[field]} * repeats);
}

/// Adds a tensor's deviation from its reference to `record`. `least` is `leastMagnitude` of the values' dtype.
template <class Stored, class Reference>
__global__ void __launch_bounds__(kBlockThreads)
    distanceKernel(const __grid_constant__ Walk walk, const Stored* values, const Reference* reference, double least,
                   Deviation* record)
{
    using Real = RealFor<Stored, Reference>;
    constexpr int kLength = kPacketBytes / (sizeof(Stored) > sizeof(Reference) ? sizeof(Stored) : sizeof(Reference));
    struct Packets {
        Packet<Stored, kLength> got;
        Packet<Reference, kLength> wanted;
    };

    __shared__ BlockDistance block;
    if (threadIdx.x < BlockDistance::kCounts)
        block.counts[threadIdx.x] = 0;
    __syncthreads();

    ThreadDistance<Real> own{static_cast<Real>(least)};
    takeShare<kLength, false>(
        walk,
        [&](Offsets at) {
            own.total.template add<Real>(widened(values[at.first]), widened(reference[at.second]), own.least);
        },
        [&](Offsets at) {
            return Packets{Packet<Stored, kLength>::load(values + at.first),
                           Packet<Reference, kLength>::load(reference + at.second)};
        },
        [&](const Packets& packets) { own.addPackets(packets.got, packets.wanted); });

    own.total.peak = fmax(own.total.peak, double{own.ordinaryPeak});
    flushDistance(own.total, block, walk.repeats, record);
}

} // namespace
} // namespace halfwise::gpu
