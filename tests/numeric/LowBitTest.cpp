#include "core/numeric/Convert.h"
#include "core/numeric/lowbit/Packing.h"
#include "core/numeric/lowbit/Quantise.h"
#include "tests/support/Fixtures.h"

#include <hwy/targets.h>

#include <numeric>
#include <random>

using namespace halfwise;

namespace {

constexpr std::size_t kRows = 150;
constexpr std::size_t kWidth = 384;

const std::vector<LowBitFormat>& someFormats()
{
    static const std::vector<LowBitFormat> formats = LowBitFormat::parseList(
        "int2_g3,int3_channel,int4_g64_asym,int7_g12_asym,int8,fp8_tensor,fp8_channel,fp8_block,mxfp8,mxfp4,nvfp4");
    return formats;
}

/// Random rows whose sizes span several powers of 2, in one dtype.
struct Matrix {
    Matrix(DType type, unsigned seed) : dtype(type), bytes(byteSize(type, kRows * kWidth))
    {
        std::mt19937 random(seed);
        std::normal_distribution<double> normal;
        std::vector<double> exact(kRows * kWidth);
        for (std::size_t index = 0; index < exact.size(); ++index)
            exact[index] = std::ldexp(normal(random), static_cast<int>(index / kWidth % 5) - 3);
        convertValues(DType::Fp64, exact.data(), dtype, bytes.data(), exact.size());
    }

    std::vector<double> wide(const std::vector<std::byte>& values) const
    {
        std::vector<double> result(kRows * kWidth);
        convertValues(dtype, values.data(), DType::Fp64, result.data(), result.size());
        return result;
    }

    Quantiser quantiserFor(const LowBitFormat& format) const
    {
        const double peak = std::abs(std::ranges::max(wide(bytes), {}, [](double value) { return std::abs(value); }));
        return {format, dtype, peak, format.scaling == LowBitFormat::Scaling::Nv ? globalScaleFor(peak, dtype) : 1};
    }

    QuantisedRows nearest(const LowBitFormat& format) const
    {
        QuantisedRows codes;
        return quantise(quantiserFor(format), bytes.data(), kRows, kWidth, codes) ? codes : QuantisedRows();
    }

    std::vector<double> valuesOf(const QuantisedRows& codes) const
    {
        std::vector<std::byte> values(bytes.size());
        dequantise(codes, values.data());
        return wide(values);
    }

    DType dtype;
    std::vector<std::byte> bytes;
};

} // namespace

class LowBitTest : public QObject
{
    Q_OBJECT

private slots:
    void cleanup() { hwy::SetSupportedTargetsForTest(0); }

    void namesReadBack()
    {
        for (LowBitFormat format : someFormats()) {
            for (const bool withInputs : {false, true}) {
                format.roundsInputs = withInputs;
                QVERIFY(LowBitFormat::named(format.name()) == format);
            }
        }
        QCOMPARE(LowBitFormat::parse(" FP8 ").name(), "fp8_channel+a");
        QCOMPARE(LowBitFormat::parseList("int4, int4_g128_asym,,int8,").size(), 2U);
        for (const char* name : {"", "int", "int1_channel", "int9_g8", "int4_g", "int4_g0", "int4_g-8", "nvfp4_asym"})
            VERIFY_CONTAINS(test::refusal([&] { LowBitFormat::parseList(name); }), "is no low-bit format");
    }

    void codesPackLowestBitFirst()
    {
        std::mt19937 random(1);
        for (int trial = 0; trial < 500; ++trial) {
            const int bits = 1 + trial % 8;
            std::vector<std::uint8_t> codes(random() % 70);
            std::vector<std::byte> wanted(packedBytes(codes.size(), bits));
            for (std::size_t index = 0; index < codes.size(); ++index) {
                codes[index] = static_cast<std::uint8_t>(random() % (1U << bits));
                for (std::size_t bit = 0, place = index * bits; std::cmp_less(bit, bits); ++bit, ++place)
                    wanted[place / 8] |= static_cast<std::byte>((codes[index] >> bit & 1U) << place % 8);
            }
            std::vector<std::byte> packed(wanted.size());
            packCodes(codes.data(), codes.size(), bits, packed.data());
            QVERIFY(packed == wanted);
            std::vector<std::uint8_t> unpacked(codes.size());
            unpackCodes(packed.data(), codes.size(), bits, unpacked.data());
            QCOMPARE(unpacked, codes);
        }
    }

    void smallFloatsHaveTheirValues()
    {
        for (unsigned bits = 0; bits < 0x7F; ++bits) {
            const int exponent = static_cast<int>(bits >> 3U);
            const auto value =
                std::ldexp(static_cast<float>((bits & 7U) + (exponent > 0 ? 8 : 0)), std::max(exponent, 1) - 10);
            QCOMPARE(fromE4M3(static_cast<std::uint8_t>(bits | 0x80U)), -value);
            QCOMPARE(bitsOfE4M3(value), bits);
        }
        QVERIFY(std::isnan(fromE4M3(0xFF)));
        std::uint8_t bits = 8;
        for (const float value : {0.F, 0.5F, 1.F, 1.5F, 2.F, 3.F, 4.F, 6.F})
            QCOMPARE(fromE2M1(bits++), -value);
    }

    void everyInstructionSetGivesTheSameCodes()
    {
        unsigned seed = 0;
        for (const DType dtype : kPlanDTypes) {
            for (const LowBitFormat& format : someFormats()) {
                const Matrix matrix(dtype, ++seed);
                hwy::SetSupportedTargetsForTest(0);
                const QuantisedRows best = matrix.nearest(format);
                const std::vector<double> values = matrix.valuesOf(best);
                for (const auto target : hwy::SupportedAndGeneratedTargets()) {
                    hwy::SetSupportedTargetsForTest(target);
                    const QuantisedRows other = matrix.nearest(format);
                    QVERIFY(other.codes == best.codes && other.scales == best.scales && other.zeros == best.zeros);
                    QVERIFY(matrix.valuesOf(other) == values);
                }
            }
        }
    }

    void theEffectIsThatOfTheCodes()
    {
        const std::vector<float> importance(kRows * kWidth, 3);
        for (const LowBitFormat& format : someFormats()) {
            const Matrix matrix(DType::Fp32, format.bits);
            const std::vector<double> exact = matrix.wide(matrix.bytes);
            const std::vector<double> rounded = matrix.valuesOf(matrix.nearest(format));
            double squares = 0;
            for (std::size_t index = 0; index < exact.size(); ++index)
                squares += std::pow(rounded[index] - exact[index], 2);
            const RoundingEffect effect =
                measureRounding(matrix.quantiserFor(format), matrix.bytes.data(), kRows, kWidth, importance.data());
            QVERIFY(std::abs(effect.errorSquares / squares - 1) < 1e-6);
            QVERIFY(std::abs(effect.weightedErrorSquares / squares - 3) < 1e-5);
            QCOMPARE(effect.flushed, static_cast<std::uint64_t>(std::ranges::count(rounded, 0)));
            QVERIFY2(effect.error() <
                         std::ldexp(format.element == LowBitFormat::Element::E4M3 ? 10 : 2.5, -format.bits),
                     format.name().c_str());
        }
    }

    void aValueThatIsNotFiniteIsReported()
    {
        for (const LowBitFormat& format : someFormats()) {
            for (const float value : {NAN, -HUGE_VALF}) {
                Matrix matrix(DType::Fp32, 1);
                const Quantiser quantiser = matrix.quantiserFor(format);
                std::memcpy(&matrix.bytes[sizeof value * (140 * kWidth + 77)], &value, sizeof value);
                QuantisedRows codes;
                QVERIFY(!quantise(quantiser, matrix.bytes.data(), kRows, kWidth, codes));
                QVERIFY(std::isinf(measureRounding(quantiser, matrix.bytes.data(), kRows, kWidth).error()));
            }
        }
    }

    void feedbackCarriesEachErrorOn()
    {
        std::vector<std::int64_t> order(kWidth);
        std::iota(order.rbegin(), order.rend(), 0);
        std::vector<float> feedback(kWidth * kWidth);
        for (const LowBitFormat& format : someFormats()) {
            const Matrix matrix(DType::Bf16, 2);
            const QuantisedRows nearest = matrix.nearest(format);
            QuantisedRows codes = nearest;
            roundWithFeedback(matrix.bytes.data(), order, feedback.data(), codes);
            QVERIFY(matrix.valuesOf(codes) == matrix.valuesOf(nearest));
        }

        // If each column takes all earlier errors, a row's sum is right to within one step, where it was off by many.
        std::ranges::fill(feedback, 1);
        const Matrix matrix(DType::Fp32, 3);
        QuantisedRows codes = matrix.nearest(LowBitFormat::parse("int6_channel"));
        roundWithFeedback(matrix.bytes.data(), order, feedback.data(), codes);
        const std::vector<double> exact = matrix.wide(matrix.bytes);
        const std::vector<double> rounded = matrix.valuesOf(codes);
        for (std::size_t row = 0; row < kRows; ++row) {
            const auto sumOf = [&](const std::vector<double>& values) {
                return std::accumulate(&values[row * kWidth], &values[row * kWidth] + kWidth, 0.0);
            };
            QVERIFY(std::abs(sumOf(rounded) - sumOf(exact)) <= 1.01 * codes.scales[row]);
        }
    }
};

QTEST_APPLESS_MAIN(LowBitTest)
#include "LowBitTest.moc"
