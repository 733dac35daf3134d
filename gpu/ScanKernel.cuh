#pragma once

// The statistics kernel.

#include "gpu/KernelParts.cuh"
#include "gpu/ScanRecord.h"

namespace halfwise::gpu {
namespace {

static_assert(kBlockThreads == kExponentBins, "each thread clears and flushes one bin");

/// The statistics that one block accumulates in shared memory. 32-bit counts suffice, since no block gets 2^32 values.
struct BlockTally {
    std::uint32_t exponents[kExponentBins];
    std::uint32_t counts[9];
    double reals[5][kBlockWarps];
};

/// The tensor statistics that one GPU thread accumulates in registers.
template <class Real>
struct ThreadTally {
    std::uint32_t* exponents;
    Real min = INFINITY;
    Real max = -INFINITY;
    Real smallest = INFINITY;
    double sum = 0;
    double squares = 0;
    std::uint32_t infinities = 0;
    std::uint32_t nans = 0;
    std::uint32_t tiny = 0;
    RangeCounts<std::uint32_t> fp16 = {};
    RangeCounts<std::uint32_t> bf16 = {};

    __device__ void addAny(Real value)
    {
        const std::uint32_t magnitude = magnitudeBits(value);
        if (magnitude >= kInfinityBits) {
            infinities += magnitude == kInfinityBits ? 1 : 0;
            nans += magnitude > kInfinityBits ? 1 : 0;
            return;
        }
        atomicAdd(&exponents[magnitude >> kFp32MantissaBits], 1U);
        min = fmin(min, value);
        max = fmax(max, value);
        if (magnitude == 0)
            return;
        const double exact = value;
        sum += exact;
        squares += exact * exact;
        smallest = fmin(smallest, fabs(value));
        tiny += magnitude < kFp32NormalFrom ? 1 : 0;
        countForFp16(magnitude, fp16);
        countForBf16(magnitude, bf16);
    }

    /// Tallies the values by a fast path, or returns false if one may overflow fp16 or its square may underflow fp32.
    template <int Length>
    __device__ bool addOrdinary(const float (&values)[Length])
    {
        constexpr std::uint32_t kSquarableFrom = 0x21800000; // 2^-60
        constexpr float kSquaresBelow = 65504.0F * 65504.0F;

        float low = INFINITY;
        float high = -INFINITY;
        float packetSum = 0;
        float packetSquares = 0;
        std::uint32_t beforeLeast = ~0U; // one less than the least magnitude, so that zeros wrap out of the way
#pragma unroll
        for (const float value : values) {
            low = fminf(low, value);
            high = fmaxf(high, value);
            packetSum += value;
            packetSquares = fmaf(value, value, packetSquares);
            const std::uint32_t before = magnitudeBits(value) - 1;
            beforeLeast = before < beforeLeast ? before : beforeLeast;
        }
        const bool modest = packetSquares < kSquaresBelow; // false for NaN too
        if (!modest || beforeLeast < kSquarableFrom)
            return false;

#pragma unroll
        for (const float value : values)
            atomicAdd(&exponents[magnitudeBits(value) >> kFp32MantissaBits], 1U);
        if (beforeLeast < kFp16NormalFrom) {
#pragma unroll
            for (const float value : values)
                countForFp16(magnitudeBits(value), fp16);
        }
        if (beforeLeast != ~0U)
            smallest = fminf(smallest, sameBits<float>(beforeLeast + 1));
        min = fminf(min, low);
        max = fmaxf(max, high);
        sum += packetSum;
        squares += packetSquares;
        return true;
    }

    template <class Stored, int Length>
    __device__ void addPacket(const Packet<Stored, Length>& packet)
    {
        Real values[Length];
        packet.unpack(values);
        if constexpr (sizeof(Real) == sizeof(float)) {
            if (addOrdinary(values))
                return;
        }
#pragma unroll
        for (const Real value : values)
            addAny(value);
    }
};

constexpr int kExtremes = 3; // of a block's reals, which the two sums follow

template <class Real>
__device__ void gatherInBlock(const ThreadTally<Real>& tally, BlockTally& block)
{
    const double reals[] = {tally.max, -tally.min, -tally.smallest, tally.sum, tally.squares};
#pragma unroll
    for (int field = 0; field < 5; ++field)
        gatherInWarp(reals[field], field < kExtremes, block.reals[field]);
    const std::uint32_t counts[] = {
        tally.infinities,       tally.nans,         tally.tiny,          tally.fp16.overflow,
        tally.fp16.belowNormal, tally.fp16.flushed, tally.bf16.overflow, tally.bf16.belowNormal,
        tally.bf16.flushed};
#pragma unroll
    for (int field = 0; field < 9; ++field) {
        if (counts[field] != 0)
            atomicAdd(&block.counts[field], counts[field]);
    }
}

/// Adds a block's statistics to `record`, with at most one global atomic per field and none for an empty field.
__device__ inline void flushBlock(const BlockTally& block, std::size_t repeats, ScanRecord* record)
{
    const auto add = [repeats](ScanRecord::Count& total, std::uint32_t count) {
        if (count != 0)
            atomicAdd(&total, ScanRecord::Count{count} * repeats);
    };
    const int thread = static_cast<int>(threadIdx.x);
    add(record->exponents[thread], block.exponents[thread]);
    if (thread < 5) {
        const double value = acrossWarps(block.reals[thread], thread < kExtremes);
        if (thread >= kExtremes)
            atomicAdd(thread == kExtremes ? &record->sum : &record->squares, value * static_cast<double>(repeats));
        else if (value > -INFINITY)
            atomicMax(&record->extremes[thread], rankOf(value));
    }
    if (thread == kWarpThreads) { // in the next warp, beside the work above
        add(record->infinities, block.counts[0]);
        add(record->nans, block.counts[1]);
        add(record->tiny, block.counts[2]);
        add(record->fp16.overflow, block.counts[3]);
        add(record->fp16.belowNormal, block.counts[4]);
        add(record->fp16.flushed, block.counts[5]);
        add(record->bf16.overflow, block.counts[6]);
        add(record->bf16.belowNormal, block.counts[7]);
        add(record->bf16.flushed, block.counts[8]);
    }
}

/// Adds a tensor's statistics to `record`. `Adjacent` is `Walk::isAdjacent`, which holds for nearly every operator's
/// result and spares the loop all arithmetic on axes.
template <class Stored, bool Adjacent>
__global__ void __launch_bounds__(kBlockThreads)
    scanKernel(const __grid_constant__ Walk walk, const Stored* data, ScanRecord* record)
{
    constexpr int kLength = kPacketBytes / sizeof(Stored);
    __shared__ BlockTally block;
    block.exponents[threadIdx.x] = 0;
    if (threadIdx.x < 9)
        block.counts[threadIdx.x] = 0;
    __syncthreads();

    ThreadTally<RealFor<Stored>> tally{block.exponents};
    takeShare<kLength, Adjacent>(
        walk, [&](Offsets at) { tally.addAny(widened(data[at.first])); },
        [&](Offsets at) { return Packet<Stored, kLength>::load(data + at.first); },
        [&](const Packet<Stored, kLength>& packet) { tally.addPacket(packet); });

    gatherInBlock(tally, block);
    __syncthreads();
    flushBlock(block, walk.repeats, record);
}

} // namespace
} // namespace halfwise::gpu
