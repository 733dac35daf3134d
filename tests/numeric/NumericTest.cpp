#include "core/numeric/Compare.h"
#include "core/numeric/Convert.h"
#include "core/numeric/ProbeValues.h"
#include "core/numeric/Scan.h"

#include <QTest>
#include <hwy/targets.h>

using namespace halfwise;

namespace {

double valueAt(DType dtype, const std::byte* data, std::size_t index)
{
    const auto load = [&](auto value) {
        std::memcpy(&value, data + index * sizeof value, sizeof value);
        return value;
    };
    if (isHalf(dtype))
        return (dtype == DType::Fp16 ? fromFp16 : fromBf16)(load(std::uint16_t()));
    return dtype == DType::Fp32 ? load(float()) : load(double());
}

/// Rounding to nearest even by arithmetic alone, as a check on the code that works on bits.
double rounded(double value, DType dtype)
{
    const FloatLimits limits = limitsOf(dtype);
    if (!std::isfinite(value) || value == 0)
        return value;
    const double step = std::max(std::ldexp(limits.epsilon, std::ilogb(value)), limits.smallestSubnormal);
    const double result = std::nearbyint(value / step) * step;
    return std::abs(result) > limits.largest ? std::copysign(Statistics::kInfinity, value) : result;
}

void addSimdTargets()
{
    QTest::addColumn<qint64>("target");
    hwy::SetSupportedTargetsForTest(0);
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets())
        QTest::newRow(hwy::TargetName(target)) << qint64{target};
}

} // namespace

class NumericTest : public QObject
{
    Q_OBJECT

private slots:
    void dtypesAreReadAsPeopleTypeThem()
    {
        QCOMPARE(parsePlanDType(" Torch.BFloat16"), DType::Bf16);
        QCOMPARE(parsePlanDType("HALF"), DType::Fp16);
        QCOMPARE(parsePlanDType("double"), DType::Fp64);
        QVERIFY_THROWS_EXCEPTION(std::runtime_error, parsePlanDType("int8"));
    }

    void countsAreWhatRoundingDoes()
    {
        for (const ProbeKind kind : kProbeKinds) {
            const ProbeValues probe(DType::Fp64, kind, 20000, 3);
            for (const auto& [dtype, counted] :
                 {std::pair{DType::Fp16, probe.expected.fp16}, {DType::Bf16, probe.expected.bf16}}) {
                RangeCounts<std::uint64_t> wanted;
                for (std::size_t i = 0; i < probe.expected.count; ++i) {
                    const double value = valueAt(DType::Fp64, probe.bytes.data(), i);
                    const double size = std::abs(rounded(value, dtype));
                    if (std::isfinite(value) && value != 0)
                        wanted.add(
                            RangeCounts<bool>{std::isinf(size), size < limitsOf(dtype).smallestNormal, size == 0});
                }
                QCOMPARE(counted.overflow, wanted.overflow);
                QCOMPARE(counted.belowNormal, wanted.belowNormal);
                QCOMPARE(counted.flushed, wanted.flushed);
            }
        }
    }

    void theScanAgreesWithTheDefinition_data() { addSimdTargets(); }
    void theScanAgreesWithTheDefinition()
    {
        QFETCH(qint64, target);
        hwy::SetSupportedTargetsForTest(target);
        std::uint64_t seed = 0;
        for (const DType dtype : kPlanDTypes) {
            for (const ProbeKind kind : kProbeKinds) {
                for (const std::size_t count : {0, 1, 63, 64, 2049, 70001}) {
                    ProbeValues probe(dtype, kind, count, ++seed);
                    const std::size_t offset = seed % 5;
                    probe.bytes.insert(probe.bytes.begin(), offset, std::byte{0xFF});
                    QVERIFY2(probe.expected.agreesWith(scanValues(dtype, probe.bytes.data() + offset, count)),
                             qPrintable(QString("seed %1").arg(seed)));
                }
            }
        }
    }

    void theComparisonAgreesWithTheDefinition_data() { addSimdTargets(); }
    void theComparisonAgreesWithTheDefinition()
    {
        QFETCH(qint64, target);
        hwy::SetSupportedTargetsForTest(target);
        std::uint64_t seed = 0;
        for (const DType dtype : kPlanDTypes) {
            for (const DType wide : {DType::Fp32, DType::Fp64}) {
                for (const ProbeKind kind : kProbeKinds) {
                    const std::size_t count = std::array{0, 31, 2049, 40001}.at(++seed % 4);
                    const ProbeValues reference(wide, kind, count, seed);
                    std::vector<std::byte> values(1 + count * byteWidth(dtype));
                    convertValues(wide, reference.bytes.data(), dtype, values.data() + 1, count);
                    Deviation expected;
                    for (std::size_t i = 0; i < count; ++i) {
                        const double value = valueAt(dtype, values.data() + 1, i);
                        expected.add(value, valueAt(wide, reference.bytes.data(), i), leastMagnitude(dtype));
                    }
                    QVERIFY2(expected.agreesWith(
                                 compareValues(dtype, values.data() + 1, wide, reference.bytes.data(), count)),
                             qPrintable(QString("seed %1").arg(seed)));
                }
            }
        }
    }

    void conversionsRoundOnceToNearestEven_data() { addSimdTargets(); }
    void conversionsRoundOnceToNearestEven()
    {
        QFETCH(qint64, target);
        hwy::SetSupportedTargetsForTest(target);
        constexpr std::size_t kCount = 70001;
        for (const DType from : kPlanDTypes) {
            for (const ProbeKind kind : {ProbeKind::Gradients, ProbeKind::Thresholds, ProbeKind::AnyBits}) {
                const ProbeValues probe(from, kind, kCount, 4);
                for (const DType to : kPlanDTypes) {
                    std::vector<std::byte> converted(kCount * byteWidth(to) + 1);
                    const std::uint64_t overflows = convertValues(from, probe.bytes.data(), to, &converted[1], kCount);
                    std::uint64_t becameInfinite = 0;
                    for (std::size_t i = 0; i < kCount; ++i) {
                        const double value = valueAt(from, probe.bytes.data(), i);
                        const double got = valueAt(to, &converted[1], i);
                        if (std::isnan(value) ? !std::isnan(got)
                                              : got != rounded(value, to) || std::signbit(got) != std::signbit(value))
                            QFAIL(
                                qPrintable(QString::asprintf("%a became %a in %s", value, got, dtypeName(to).data())));
                        becameInfinite += std::isinf(got) && std::isfinite(value) ? 1 : 0;
                    }
                    QCOMPARE(overflows, becameInfinite);
                }
            }
        }
    }
};

QTEST_APPLESS_MAIN(NumericTest)
#include "NumericTest.moc"
