#include "core/numeric/lowbit/Quantise.h"

#include "core/numeric/Convert.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/lowbit/Quantise.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/lowbit/Codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

using Scaling = LowBitFormat::Scaling;

/// Works on the rows of one weight in turn, in buffers that stay in the cache. Steps with several callers are not
/// inlined: a call for each row costs nothing, and each copy is compiled for every dtype and instruction set.
template <DType kDType>
class RowQuantiser
{
public:
    using Real = RealOf<kDType>;

    RowQuantiser(const Quantiser& quantiser, std::size_t width)
        : m_quantiser(quantiser), m_format(quantiser.format), m_width(width), m_groups(m_format.groupsIn(width)),
          m_groupWidth(m_format.groupWidth(width)), m_values(width), m_levels(width), m_scales(width), m_zeros(width),
          m_least(m_groups), m_most(m_groups)
    {
    }

    /// Quantises the rows from `first` to `end`, which for blocks are one band of them. Calls `use` after each row,
    /// when its values have been scaled. Returns false if a value or a scale is not finite.
    template <class Use>
    HWY_INLINE bool scaleRows(const void* values, std::size_t first, std::size_t end, QuantisedRows& result,
                              std::size_t firstInResult, const Use& use)
    {
        const bool sharesRanges = m_format.scaling == Scaling::Block;
        bool isFinite = true;
        clearRanges();
        for (std::size_t row = first; sharesRanges && row < end; ++row)
            isFinite = widenRanges(values, row) && isFinite;
        for (std::size_t row = first; row < end; ++row) {
            if (sharesRanges) {
                loadRow(kDType, values, row, m_width, m_values.data());
            } else {
                clearRanges();
                isFinite = widenRanges(values, row) && isFinite;
            }
            const std::size_t place = firstInResult + row - first;
            isFinite = findScales(result, place) && isFinite;
            scaleRow(result, place);
            use(row);
        }
        return isFinite;
    }

    HWY_INLINE void encodeRow(std::uint8_t* codes)
    {
        levels().round(m_levels.data());
        levels().encode(m_levels.data(), codes);
    }

    HWY_INLINE void measureRow(const float* importance, RoundingEffect& effect)
    {
        const Real low = levels().least();
        const Real high = levels().greatest();
        const Real* HWY_RESTRICT values = m_values.data();
        Real* rounded = m_levels.data();
        std::uint32_t clipped = 0;
        for (std::size_t i = 0; i < m_width; ++i)
            clipped += (rounded[i] < low ? 1 : 0) + (rounded[i] > high ? 1 : 0);
        levels().round(rounded);
        levels().unscale(rounded);
        std::uint32_t flushed = 0;
        for (std::size_t i = 0; i < m_width; ++i)
            flushed += (rounded[i] == 0 ? 1 : 0) & (values[i] != 0 ? 1 : 0);
        for (std::size_t i = 0; i < m_width; ++i)
            rounded[i] -= values[i];
        effect.merge({m_width, clipped, flushed, sumOfSquares(values, nullptr), sumOfSquares(rounded, nullptr),
                      importance ? sumOfSquares(rounded, importance) : 0});
    }

    HWY_INLINE void decodeRow(const QuantisedRows& quantised, std::size_t row, std::byte* out)
    {
        spreadScales(quantised, row);
        levels().decode(&quantised.codes[row * m_width], m_levels.data());
        levels().unscale(m_levels.data());
        convertValues(kDType == DType::Fp64 ? DType::Fp64 : DType::Fp32, m_levels.data(), kDType, out, m_width);
    }

private:
    Levels<kDType> levels() const { return {m_format, m_scales.data(), m_zeros.data(), m_width}; }

    void clearRanges()
    {
        std::fill(m_least.begin(), m_least.end(), 0);
        std::fill(m_most.begin(), m_most.end(), 0);
    }

    /// Loads a row, and extends the range of each group by it. Returns whether its values are finite.
    HWY_NOINLINE bool widenRanges(const void* values, std::size_t row)
    {
        loadRow(kDType, values, row, m_width, m_values.data());
        const hn::ScalableTag<Real> tag;
        auto nonFinite = hn::Zero(tag); // x - x is zero for a finite x, and otherwise NaN
        bool isFinite = true;
        for (std::size_t group = 0; group < m_groups; ++group) {
            const Real* start = &m_values[group * m_groupWidth];
            auto least = hn::Set(tag, m_least[group]);
            auto most = hn::Set(tag, m_most[group]);
            std::size_t i = 0;
            for (; i + hn::Lanes(tag) <= m_groupWidth; i += hn::Lanes(tag)) {
                const auto some = hn::LoadU(tag, start + i);
                least = hn::Min(least, some);
                most = hn::Max(most, some);
                nonFinite = hn::Or(nonFinite, hn::Sub(some, some));
            }
            m_least[group] = hn::GetLane(hn::MinOfLanes(tag, least));
            m_most[group] = hn::GetLane(hn::MaxOfLanes(tag, most));
            for (; i < m_groupWidth; ++i) {
                m_least[group] = std::min(m_least[group], start[i]);
                m_most[group] = std::max(m_most[group], start[i]);
                isFinite = isFinite && std::isfinite(start[i]);
            }
        }
        return isFinite && hn::AllTrue(tag, hn::Eq(nonFinite, hn::Zero(tag)));
    }

    /// The power of 2 at or below the peak, or from 1.75 times it on the next, over the element's largest power.
    Real mxScale(Real peak) const
    {
        const double tiny = m_limits.smallestNormal;
        int exponent = 0;
        const double fraction = std::frexp(peak, &exponent);
        const double power = peak >= tiny          ? std::ldexp(1.0, fraction >= 0.875 ? exponent : exponent - 1)
                             : peak >= 0.75 * tiny ? tiny
                                                   : 0;
        const double exact = std::max(power / (m_format.element == Element::E4M3 ? 256 : 4), 0x1p-127);
        const Real scale = stored<kDType>(static_cast<Real>(exact));
        return scale == 0 ? 1 : scale;
    }

    HWY_NOINLINE bool findScales(QuantisedRows& result, std::size_t row) const
    {
        const Real low = levels().least();
        const Real high = levels().greatest();
        const Real reach = (high - low) / 2;
        bool isFinite = true;
        for (std::size_t group = 0; group < m_groups; ++group) {
            const Real least = m_least[group];
            const Real peak = m_format.scaling == Scaling::Tensor ? static_cast<Real>(m_quantiser.peak)
                                                                  : std::max(-least, m_most[group]);
            Real scale = stored<kDType>(peak / reach);
            if (m_format.isAsymmetric) {
                scale = stored<kDType>(stored<kDType>(m_most[group] - least) / (high - low));
                const Real zero = least == 0 && scale == 0 ? 0 : stored<kDType>(low - stored<kDType>(least / scale));
                result.zeros[row * m_groups + group] =
                    static_cast<std::uint8_t>(nearestInteger(clamped(zero, low, high)) - low);
            } else if (m_format.scaling == Scaling::Mx) {
                scale = mxScale(peak);
            } else if (m_format.scaling == Scaling::Nv) {
                scale = nearestE4M3(m_quantiser.globalScale * scale);
                scale = scale == 0 ? Real(0.125) : scale;
            }
            result.scales[row * m_groups + group] = scale == 0 ? m_limits.epsilon : scale;
            isFinite = isFinite && std::isfinite(scale);
        }
        return isFinite;
    }

    /// Gives each value of a row a copy of its scale and zero point, so that one loop can cover all groups.
    HWY_NOINLINE void spreadScales(const QuantisedRows& quantised, std::size_t row)
    {
        for (std::size_t group = 0; group < m_groups; ++group) {
            const std::size_t index = row * m_groups + group;
            std::fill_n(&m_scales[group * m_groupWidth], m_groupWidth, scaleAt<Real>(quantised, index));
            if (m_format.isAsymmetric)
                std::fill_n(&m_zeros[group * m_groupWidth], m_groupWidth, zeroAt<Real>(quantised, index));
        }
    }

    HWY_NOINLINE void scaleRow(const QuantisedRows& quantised, std::size_t row)
    {
        spreadScales(quantised, row);
        levels().scale(m_values.data(), m_levels.data());
    }

    /// Adds in doubles, in which no square of a float overflows or vanishes.
    HWY_NOINLINE double sumOfSquares(const Real* HWY_RESTRICT values, const float* HWY_RESTRICT factors) const
    {
        double sum = 0;
        if (factors) { // NOLINT(bugprone-branch-clone): it does not look into OpenMP's loops
#pragma omp simd reduction(+ : sum)
            for (std::size_t i = 0; i < m_width; ++i)
                sum += static_cast<double>(values[i]) * values[i] * factors[i];
        } else {
#pragma omp simd reduction(+ : sum)
            for (std::size_t i = 0; i < m_width; ++i)
                sum += static_cast<double>(values[i]) * values[i];
        }
        return sum;
    }

    const Quantiser& m_quantiser;
    const LowBitFormat& m_format;
    const FloatLimits m_limits = limitsOf(kDType);
    const std::size_t m_width;
    const std::size_t m_groups;
    const std::size_t m_groupWidth;
    std::vector<Real> m_values;
    std::vector<Real> m_levels;
    std::vector<Real> m_scales;
    std::vector<Real> m_zeros;
    std::vector<Real> m_least; ///< The least value of each group, or 0 if that is less.
    std::vector<Real> m_most;
};

bool quantiseBand(const void* values, std::size_t first, std::size_t end, QuantisedRows& result)
{
    return withDType(result.quantiser.dtype, [&]<DType kDType>() HWY_ATTR {
        RowQuantiser<kDType> rows(result.quantiser, result.width);
        return rows.scaleRows(values, first, end, result, first,
                              [&](std::size_t row) HWY_ATTR { rows.encodeRow(&result.codes[row * result.width]); });
    });
}

/// `scratch` has room for the scales of the band.
RoundingEffect measureBand(const void* values, std::size_t first, std::size_t end, const float* importance,
                           QuantisedRows& scratch)
{
    return withDType(scratch.quantiser.dtype, [&]<DType kDType>() HWY_ATTR {
        RowQuantiser<kDType> rows(scratch.quantiser, scratch.width);
        RoundingEffect effect;
        const auto measure = [&](std::size_t row) HWY_ATTR {
            rows.measureRow(importance ? importance + row * scratch.width : nullptr, effect);
        };
        if (!rows.scaleRows(values, first, end, scratch, 0, measure))
            effect.errorSquares = effect.weightedErrorSquares = HUGE_VAL;
        return effect;
    });
}

void dequantiseBand(const QuantisedRows& quantised, std::size_t first, std::size_t end, std::byte* values)
{
    withDType(quantised.quantiser.dtype, [&]<DType kDType>() HWY_ATTR {
        RowQuantiser<kDType> rows(quantised.quantiser, quantised.width);
        for (std::size_t row = first; row < end; ++row)
            rows.decodeRow(quantised, row, values + row * quantised.width * byteWidth(kDType));
    });
}

float globalScaleOfPeak(double peak, DType dtype)
{
    return withDType(dtype, [&]<DType kDType>() HWY_ATTR {
        using Real = RealOf<kDType>;
        const Real scale = stored<kDType>(stored<kDType>(1 / static_cast<Real>(peak)) * (kLargestE4M3 * kLargestE2M1));
        return std::isinf(scale) ? 1.F : static_cast<float>(scale);
    });
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(quantiseBand);
HWY_EXPORT(measureBand);
HWY_EXPORT(dequantiseBand);
HWY_EXPORT(globalScaleOfPeak);

namespace {

/// The rows that one thread takes at a time.
std::size_t bandRowsOf(const LowBitFormat& format)
{
    return format.scaling == LowBitFormat::Scaling::Block ? LowBitFormat::kBlockSide : 16;
}

/// Calls `work` with the first row and the end of each band, on all threads if there are enough values.
template <class Work>
void forEachBand(const LowBitFormat& format, std::size_t rows, std::size_t width, const Work& work)
{
    constexpr std::size_t kFewValues = 1U << 16U;
    const std::size_t band = bandRowsOf(format);
#pragma omp parallel for schedule(dynamic) if (rows * width > kFewValues)
    for (std::size_t first = 0; first < rows; first += band)
        work(first, std::min(first + band, rows));
}

void makeRoomForScales(QuantisedRows& quantised)
{
    quantised.scales.resize(quantised.rows * quantised.groups());
    quantised.zeros.resize(quantised.quantiser.format.isAsymmetric ? quantised.scales.size() : 0);
}

} // namespace

float globalScaleFor(double peak, DType dtype)
{
    return HWY_DYNAMIC_DISPATCH(globalScaleOfPeak)(peak, dtype);
}

bool quantise(const Quantiser& quantiser, const void* values, std::size_t rows, std::size_t width,
              QuantisedRows& result)
{
    result.quantiser = quantiser;
    result.rows = rows;
    result.width = width;
    result.codes.resize(rows * width);
    makeRoomForScales(result);
    std::atomic<bool> isFinite = true;
    forEachBand(quantiser.format, rows, width, [&](std::size_t first, std::size_t end) {
        if (!HWY_DYNAMIC_DISPATCH(quantiseBand)(values, first, end, result))
            isFinite = false;
    });
    return isFinite;
}

void dequantise(const QuantisedRows& quantised, void* values)
{
    forEachBand(quantised.quantiser.format, quantised.rows, quantised.width, [&](std::size_t first, std::size_t end) {
        HWY_DYNAMIC_DISPATCH(dequantiseBand)(quantised, first, end, static_cast<std::byte*>(values));
    });
}

RoundingEffect measureRounding(const Quantiser& quantiser, const void* values, std::size_t rows, std::size_t width,
                               const float* importance)
{
    const std::size_t band = bandRowsOf(quantiser.format);
    std::vector<RoundingEffect> effects((rows + band - 1) / band);
    forEachBand(quantiser.format, rows, width, [&](std::size_t first, std::size_t end) {
        QuantisedRows scratch{quantiser, end - first, width};
        makeRoomForScales(scratch);
        effects[first / band] = HWY_DYNAMIC_DISPATCH(measureBand)(values, first, end, importance, scratch);
    });
    RoundingEffect all;
    for (const RoundingEffect& effect : effects)
        all.merge(effect);
    return all;
}

void RoundingEffect::merge(const RoundingEffect& other)
{
    count += other.count;
    clipped += other.clipped;
    flushed += other.flushed;
    squares += other.squares;
    errorSquares += other.errorSquares;
    weightedErrorSquares += other.weightedErrorSquares;
}

double RoundingEffect::error() const
{
    return std::isinf(errorSquares) ? errorSquares : squares > 0 ? std::sqrt(errorSquares / squares) : 0;
}

double RoundingEffect::shareOf(std::uint64_t values) const
{
    return count == 0 ? 0 : static_cast<double>(values) / static_cast<double>(count);
}

} // namespace halfwise
#endif
