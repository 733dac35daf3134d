// GPTQ's loop over the columns of a weight. Rows are independent of each other, so a vector holds one column of
// several rows.

#include "core/numeric/lowbit/Quantise.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/lowbit/Feedback.cpp"
#include <hwy/foreach_target.h>

#include "core/numeric/lowbit/Codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace halfwise::HWY_NAMESPACE {

/// The rows that are rounded together.
constexpr std::size_t kTileRows = 48;
/// The columns that collect the earlier errors together, so that each error is loaded once for all of them.
constexpr std::size_t kPanelColumns = 4;

using Column = std::array<float, kTileRows>;

/// Adds to the columns of one panel, from `first` on, what all columns before the panel pass on to them.
HWY_INLINE void addEarlierErrors(const float* feedback, std::size_t width, std::size_t first, const Column* errors,
                                 std::array<Column, kPanelColumns>& panel)
{
    const hn::CappedTag<float, 16> tag;
    const std::size_t lanes = hn::Lanes(tag);
    constexpr std::size_t kVectors = 3;
    std::array<const float*, kPanelColumns> factors{};
    for (std::size_t column = 0; column < kPanelColumns; ++column)
        factors[column] = feedback + std::min(first + column, width - 1) * width;
    for (std::size_t row = 0; row < kTileRows; row += kVectors * lanes) {
        hn::Vec<decltype(tag)> sums[kPanelColumns][kVectors];
        for (std::size_t at = 0; at < kPanelColumns * kVectors; ++at)
            sums[at / kVectors][at % kVectors] = hn::LoadU(tag, &panel[at / kVectors][row + at % kVectors * lanes]);
        for (std::size_t earlier = 0; earlier < first; ++earlier) {
#pragma GCC unroll 12
            for (std::size_t at = 0; at < kPanelColumns * kVectors; ++at) {
                auto& sum = sums[at / kVectors][at % kVectors];
                sum = hn::MulAdd(hn::Set(tag, factors[at / kVectors][earlier]),
                                 hn::LoadU(tag, &errors[earlier][row + at % kVectors * lanes]), sum);
            }
        }
        for (std::size_t at = 0; at < kPanelColumns * kVectors; ++at)
            hn::StoreU(sums[at / kVectors][at % kVectors], tag, &panel[at / kVectors][row + at % kVectors * lanes]);
    }
}

template <DType kDType>
HWY_INLINE void roundTileIn(const void* values, std::span<const std::int64_t> order, const float* feedback,
                            std::size_t firstRow, QuantisedRows& quantised)
{
    const std::size_t width = quantised.width;
    const std::size_t rows = std::min(kTileRows, quantised.rows - firstRow);
    const LowBitFormat& format = quantised.quantiser.format;
    std::vector<Column> errors(width); // a column's weights until it is rounded
    std::vector<Column> scales(quantised.groups());
    std::vector<Column> zeros(quantised.groups());
    std::vector<float> loaded(width);
    for (std::size_t row = 0; row < rows; ++row) {
        loadRow(quantised.quantiser.dtype, values, firstRow + row, width, loaded.data());
        for (std::size_t k = 0; k < width; ++k)
            errors[k][row] = loaded[static_cast<std::size_t>(order[k])];
        for (std::size_t group = 0; group < scales.size(); ++group) {
            scales[group][row] = scaleAt<float>(quantised, (firstRow + row) * scales.size() + group);
            zeros[group][row] = zeroAt<float>(quantised, (firstRow + row) * scales.size() + group);
        }
    }

    for (std::size_t first = 0; first < width; first += kPanelColumns) {
        const std::size_t count = std::min(kPanelColumns, width - first);
        std::array<Column, kPanelColumns> panel{};
        std::copy_n(&errors[first], count, panel.begin());
        addEarlierErrors(feedback, width, first, errors.data(), panel);
        for (std::size_t k = first; k < first + count; ++k) {
            const auto column = static_cast<std::size_t>(order[k]);
            const std::size_t group = column / format.groupWidth(width);
            const Levels<kDType, float> levels{format, scales[group].data(), zeros[group].data(), rows};
            Column rounded{};
            std::array<std::uint8_t, kTileRows> codes{};
            levels.scale(panel[k - first].data(), rounded.data());
            levels.round(rounded.data());
            levels.encode(rounded.data(), codes.data());
            levels.unscale(rounded.data());
            for (std::size_t row = 0; row < rows; ++row)
                quantised.codes[(firstRow + row) * width + column] = codes[row];
            for (std::size_t row = 0; row < kTileRows; ++row)
                errors[k][row] -= rounded[row];
            for (std::size_t later = k + 1; later < first + count; ++later) {
                for (std::size_t row = 0; row < kTileRows; ++row)
                    panel[later - first][row] += feedback[later * width + k] * errors[k][row];
            }
        }
    }
}

void roundTile(const void* values, std::span<const std::int64_t> order, const float* feedback, std::size_t firstRow,
               QuantisedRows& quantised)
{
    withDType(quantised.quantiser.dtype, [&]<DType kDType>() HWY_ATTR {
        roundTileIn<kDType == DType::Fp64 ? DType::Fp32 : kDType>(values, order, feedback, firstRow, quantised);
    });
}

} // namespace halfwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halfwise {

HWY_EXPORT(roundTile);

void roundWithFeedback(const void* values, std::span<const std::int64_t> order, const float* feedback,
                       QuantisedRows& quantised)
{
#pragma omp parallel for schedule(dynamic)
    for (std::size_t first = 0; first < quantised.rows; first += HWY_NAMESPACE::kTileRows)
        HWY_DYNAMIC_DISPATCH(roundTile)(values, order, feedback, first, quantised);
}

} // namespace halfwise
#endif
