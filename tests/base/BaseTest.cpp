#include "core/base/AtomicFile.h"
#include "core/base/CrashCheck.h"
#include "core/base/Text.h"
#include "tests/support/Fixtures.h"

#include <random>

#include <csignal>

using namespace halfwise;
using namespace halfwise::test;

class BaseTest : public QObject
{
    Q_OBJECT

private slots:
    void numbersAreShortAndKeepLimitsWhole()
    {
        QCOMPARE(formatNumber(65504), "65504");
        QCOMPARE(formatNumber(120000), "1.2e5");
        QCOMPARE(formatNumber(999.7), "1000");
        QCOMPARE(formatNumber(-5.96e-8, 2), "-6e-8");
        QCOMPARE(formatNumber(-std::numeric_limits<double>::infinity()), "-inf");
        QCOMPARE(formatBytes(46807446), "46.8 MB");
        QCOMPARE(formatBytes(999960), "1.0 MB");
        QCOMPARE(formatCount(11689512), "11,689,512");
    }

    void controlCharactersAreSpelledOut() { QCOMPARE(printable("a\x1b[2Jé\n"), "a\\x1b[2Jé\\x0a"); }

    void naturalOrderIsStrictAndPutsTwoBeforeTen()
    {
        QVERIFY(naturalLess("layer.2.w", "layer.10.w"));
        std::mt19937 random(1);
        const auto draw = [&] {
            std::string text(random() % 5, ' ');
            std::generate(text.begin(), text.end(), [&] { return "001a."[random() % 5]; });
            return text;
        };
        for (int trial = 0; trial < 20000; ++trial) {
            const std::string a = draw(), b = draw(), c = draw();
            QCOMPARE(naturalLess(a, b) + naturalLess(b, a), a == b ? 0 : 1);
            QVERIFY(!(naturalLess(a, b) && naturalLess(b, c)) || naturalLess(a, c));
        }
    }

    void aChildProcessTellsACrashFromAnError()
    {
        QVERIFY(crashesInChildProcess([] { std::abort(); }));
        QVERIFY(!crashesInChildProcess([] { throw badInput("No."); }));
        VERIFY_CONTAINS(refusal([] { crashesInChildProcess([] { std::raise(SIGKILL); }); }, Error::Kind::System),
                        "memory");
    }

    void anUncommittedWriteLeavesNoTrace()
    {
        const Scratch scratch;
        const auto path = scratch.write("a", "old");
        AtomicFile(path).write("new");
        QCOMPARE(scratch.read("a"), "old");
        QCOMPARE(scratch.fileCount(), 1);

        AtomicFile file(path);
        file.write("new");
        file.commit();
        QCOMPARE(scratch.read("a"), "new");
        VERIFY_CONTAINS(refusal([&] { AtomicFile(scratch.path("no/folder")).commit(); }), "folder does not exist");
    }

    void aMappedFileNoticesWritesButSurvivesReplacement()
    {
        const Scratch scratch;
        const MappedFile replaced(scratch.write("a", "first"));
        std::filesystem::rename(scratch.write("b", "second"), scratch.path("a"));
        replaced.throwIfChanged();
        QCOMPARE(asText(replaced.bytes()), "first");

        const MappedFile overwritten(scratch.path("a"));
        scratch.write("a", "the third");
        VERIFY_CONTAINS(refusal([&] { overwritten.throwIfChanged(); }), "has changed");
    }

    void whatIsCutOffAMappedFileReadsAsZeros()
    {
        const Scratch scratch;
        const MappedFile file(scratch.write("a", std::string(1 << 20, 'x')));
        std::filesystem::resize_file(scratch.path("a"), 10);
        QCOMPARE(std::count(file.bytes().begin(), file.bytes().end(), std::byte{'x'}), 10);
        VERIFY_CONTAINS(refusal([&] { file.throwIfChanged(); }), "has changed");
    }
};

QTEST_APPLESS_MAIN(BaseTest)
#include "BaseTest.moc"
