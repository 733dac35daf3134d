#include "core/base/JsonFields.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace halfwise {
namespace {

struct Sample {
    std::uint8_t small = 0;
    std::optional<double> error;
    std::vector<std::size_t> counts{7};
    std::string device;
    std::vector<DType> dtypes;

    int twice() const { return 2 * small; }
};
HALFWISE_JSON(Sample, ("small", small), ("error", error), ("counts", counts, Defaulted),
              ("device", device, NullIfEmpty), ("dtypes", dtypes, OmittedIfEmpty), ("twice", twice()))

Sample sampleFrom(std::string_view text)
{
    return parseJson(text, "it").get<Sample>();
}

} // namespace
} // namespace halfwise

class JsonTest : public QObject
{
    Q_OBJECT

private slots:
    void oneListOfFieldsWritesAndReads()
    {
        QCOMPARE(dumpJson(Sample()), R"({"small":0,"error":null,"counts":[7],"device":null,"twice":0})");
        const std::string full = R"({"small":3,"error":"-inf","counts":[],"device":"cpu","dtypes":["bf16"],"twice":6})";
        QCOMPARE(dumpJson(sampleFrom(full)), full);
        QCOMPARE(sampleFrom(R"({"small":2.0,"error":null})").counts, std::vector<std::size_t>{7});
    }

    void aMissingKeyOrAnIntegerOutOfRangeIsRefused()
    {
        for (const char* text : {R"({"error":1})", R"({"small":256,"error":1})", R"({"small":-1,"error":1})",
                                 R"({"small":1.5,"error":1})", R"({"small":1,"error":"many"})",
                                 R"({"small":1,"error":1,"counts":[-1]})", R"({"small":1,"error":1,"counts":[1e30]})"})
            QVERIFY_THROWS_EXCEPTION(Json::exception, sampleFrom(text));
        QVERIFY_THROWS_EXCEPTION(Json::exception, Json::parse("9223372036854775808").get<std::int64_t>());
    }

    void numbersReadBackExactlyFromJson()
    {
        std::mt19937_64 random(2);
        for (int trial = 0; trial < 2000; ++trial) {
            const double value =
                trial == 0 ? -std::numeric_limits<double>::infinity() : std::bit_cast<double>(random());
            const double back = parseJson(dumpJson(value), "it").get<double>();
            QVERIFY(back == value || (std::isnan(back) && std::isnan(value)));
        }
    }

    void deepJsonIsRefused()
    {
        const auto nested = [](std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
        QVERIFY(parseJson(nested(kMaxJsonDepth), "it").is_array());
        VERIFY_CONTAINS(refusal([&] { parseJson(nested(kMaxJsonDepth + 1), "it"); }), "nested");
        VERIFY_CONTAINS(refusal([&] { parseJson("/* \" ]]] */" + nested(100000), "it", true); }), "nested");
        VERIFY_CONTAINS(refusal([] { parseJson(std::string(100000, '['), "it"); }), "nested");
        QVERIFY(parseJson("// " + std::string(1000, '[') + "\n1", "it", true).is_number());
        QVERIFY(parseJson('"' + std::string(1000, '[') + '"', "it").is_string());
    }

    void aCommentCannotHideValuesFromTheMemoryLimit()
    {
        const std::string flood(15'000'000, ','); // NOLINT(bugprone-string-constructor): the size is the point
        for (const char* start : {"", "/* \" */", "// \"\n", "[\"\\\"\", /* \" */"})
            VERIFY_CONTAINS(refusal([&] { parseJson(start + flood, "it", true); }), "700.0 MB");
        QVERIFY(parseJson("\"/" + flood + '"', "it", true).is_string());
    }
};

QTEST_GUILESS_MAIN(JsonTest)
#include "JsonTest.moc"
