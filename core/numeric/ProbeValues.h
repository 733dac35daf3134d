#pragma once

// Seeded values with known statistics, for the start-up self-test and for the tests of every scan.

#include "core/numeric/DType.h"
#include "core/numeric/Statistics.h"

#include <cstddef>
#include <random>
#include <vector>

namespace halfwise {

enum class ProbeKind {
    Activations, ///< Normally distributed values.
    Gradients,   ///< Values around fp16's subnormals, with many zeros.
    Masked,      ///< Values of which half are minus infinity.
    Thresholds,  ///< Values within a few fp32 ulps of where a cast starts to overflow or underflow.
    AnyBits,     ///< Random bit patterns, which cover every exponent and include NaNs.
};

inline constexpr std::array kProbeKinds{ProbeKind::Activations, ProbeKind::Gradients, ProbeKind::Masked,
                                        ProbeKind::Thresholds, ProbeKind::AnyBits};

/// Seeded values in one dtype, with the statistics that a scan of them must give.
struct ProbeValues {
    std::vector<std::byte> bytes;
    Statistics expected;

    ProbeValues(DType dtype, ProbeKind kind, std::size_t count, std::uint64_t seed)
    {
        std::mt19937_64 random(seed);
        for (std::size_t i = 0; i < count; ++i) {
            const double value = draw(kind, dtype, random);
            if (dtype == DType::Fp16)
                expected.add(fromFp16(append(toFp16(narrowToOdd(value)))));
            else if (dtype == DType::Bf16)
                expected.add(fromBf16(append(toBf16(narrowToOdd(value)))));
            else if (dtype == DType::Fp32)
                expected.add(append(static_cast<float>(value)));
            else
                expected.add(append(value));
        }
    }

private:
    static double draw(ProbeKind kind, DType dtype, std::mt19937_64& random)
    {
        constexpr std::array kThresholds{kFp16InfiniteFrom, kFp16NormalFrom, kFp16NonZeroFrom, kFp32NormalFrom,
                                         kBf16InfiniteFrom, kBf16NormalFrom, kBf16NonZeroFrom};
        const double normal = std::normal_distribution<double>()(random);
        const std::uint64_t bits = random();
        switch (kind) {
        case ProbeKind::Activations: return normal;
        case ProbeKind::Gradients: return bits % 3 == 0 ? 0 : normal * 1e-6;
        case ProbeKind::Masked: return bits % 2 == 0 ? -Statistics::kInfinity : normal;
        case ProbeKind::Thresholds: {
            const auto near = static_cast<std::uint32_t>(kThresholds.at(bits % kThresholds.size()) + random() % 5 - 2);
            return std::copysign(sameBits<float>(near) * (1 + normal * 1e-12), normal);
        }
        case ProbeKind::AnyBits: break;
        }
        return dtype == DType::Fp64 && normal > 0 ? sameBits<double>(bits)
                                                  : sameBits<float>(static_cast<std::uint32_t>(bits));
    }

    template <class T>
    T append(T value)
    {
        bytes.resize(bytes.size() + sizeof value);
        std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
        return value;
    }
};

} // namespace halfwise
