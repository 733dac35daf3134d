#pragma once

#include "core/numeric/Statistics.h"

#include <cstddef>

namespace halfwise::gpu {

/// One tensor's statistics as the kernel accumulates them. All-zero bytes mean no values yet, so a whole pass
/// needs one cleared buffer and one copy back.
struct ScanRecord {
    using Count = unsigned long long; // the type that CUDA's atomics take

    Count exponents[kExponentBins]; ///< The counts of finite values by biased exponent. Zeros are in bin 0.
    Count infinities;
    Count nans;
    Count tiny; ///< The number of nonzero values in bin 0 of `exponents`.
    RangeCounts<Count> fp16;
    RangeCounts<Count> bf16;
    /// A tensor's max, -min and -(least nonzero magnitude), each encoded by `rankOf` for atomicMax, or 0 if absent.
    Count extremes[3];
    double sum;
    double squares;
};

/// Maps a double to an integer that sorts in the same order, and is never zero for a number.
HALFWISE_PORTABLE ScanRecord::Count rankOf(double value)
{
    constexpr ScanRecord::Count kSign = 1ULL << 63U;
    const auto bits = sameBits<ScanRecord::Count>(value);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

inline Statistics toStatistics(const ScanRecord& record)
{
    const auto extreme = [&](int field) {
        constexpr ScanRecord::Count kSign = 1ULL << 63U;
        const ScanRecord::Count rank = record.extremes[field];
        return rank == 0 ? -Statistics::kInfinity : sameBits<double>((rank & kSign) != 0 ? rank ^ kSign : ~rank);
    };
    Statistics statistics;
    statistics.infinities = record.infinities;
    statistics.nans = record.nans;
    statistics.count = record.infinities + record.nans;
    for (std::size_t bin = 0; bin < statistics.exponents.size(); ++bin) {
        statistics.exponents[bin] = record.exponents[bin];
        statistics.count += record.exponents[bin];
    }
    statistics.zeros = record.exponents[0] - record.tiny;
    statistics.exponents[0] = record.tiny;
    statistics.max = extreme(0);
    statistics.min = -extreme(1);
    statistics.smallest = -extreme(2);
    statistics.sum = record.sum;
    statistics.squares = record.squares;
    statistics.fp16.add(record.fp16);
    statistics.bf16.add(record.bf16);
    return statistics;
}

} // namespace halfwise::gpu
