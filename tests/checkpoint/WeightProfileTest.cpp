#include "core/checkpoint/WeightProfile.h"
#include "core/numeric/Convert.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

std::vector<WeightProfile> profilesOf(const std::map<std::string, std::vector<float>>& tensors)
{
    const Scratch scratch;
    std::vector<WeightProfile> profiles;
    profileWeights(*openCheckpoint(scratch.writeWeights("a", tensors)), {},
                   [&](std::size_t, const WeightProfile& profile) { profiles.push_back(profile); });
    return profiles;
}

/// Magnitudes around one power of two, with some zeros.
std::vector<float> randomValues(std::mt19937& random)
{
    const int exponent = static_cast<int>(random() % 80) - 55;
    std::vector<float> values(1 + random() % 50'000);
    for (float& value : values)
        value = random() % 50 == 0 ? 0 : std::ldexp(std::normal_distribution<float>()(random), exponent);
    return values;
}

} // namespace

class WeightProfileTest : public QObject
{
    Q_OBJECT

private slots:
    void itSaysWhatAConversionDoes()
    {
        std::mt19937 random(11);
        for (int trial = 0; trial < 60; ++trial) {
            const std::vector<float> values = randomValues(random);
            const WeightProfile profile = profilesOf({{"w", values}}).at(0);
            for (const DType dtype : kPlanDTypes) {
                std::vector<double> cast(values.size()), back(values.size());
                const auto overflows = convertValues(DType::Fp32, values.data(), dtype, cast.data(), values.size());
                convertValues(dtype, cast.data(), DType::Fp64, back.data(), values.size());
                double distance = 0, norm = 0;
                std::uint64_t flushed = 0;
                for (std::size_t i = 0; i < values.size(); ++i) {
                    distance = std::hypot(distance, back[i] - values[i]);
                    norm = std::hypot(norm, values[i]);
                    flushed += back[i] == 0 && values[i] != 0 ? 1 : 0;
                }
                QCOMPARE(profile.in(dtype).overflow, overflows);
                QCOMPARE(profile.in(dtype).flushed, flushed);
                const double error = profile.errorIn(dtype);
                QVERIFY(overflows > 0 ? std::isinf(error) : std::abs(error - distance / norm) <= 1e-4 * error);
            }
        }
    }

    void mergingEqualsScanningTogether()
    {
        std::mt19937 random(12);
        for (int trial = 0; trial < 30; ++trial) {
            const std::vector<float> a = randomValues(random), b = randomValues(random);
            std::vector<float> both = a;
            both.insert(both.end(), b.begin(), b.end());
            const auto profiles = profilesOf({{"a", a}, {"b", b}, {"both", both}});
            WeightProfile merged;
            merged.merge(profiles[0]);
            merged.merge(profiles[1]);
            QCOMPARE(merged.exponents, profiles[2].exponents);
            QCOMPARE(merged.min, profiles[2].min);
            QCOMPARE(merged.in(DType::Fp16).subnormal, profiles[2].in(DType::Fp16).subnormal);
        }
    }
};

QTEST_APPLESS_MAIN(WeightProfileTest)
#include "WeightProfileTest.moc"
