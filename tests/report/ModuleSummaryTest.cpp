// A run's figures for subtrees, at any depth.

#include "core/report/ModuleSummary.h"

#include "core/report/HarmlessInfinities.h"

#include <QTest>

#include <random>

using namespace halfwise;

namespace {

ModuleTree randomTree(std::mt19937& random)
{
    const auto checkpoint = std::make_shared<Checkpoint>();
    checkpoint->modules.push_back({"", "Net"});
    for (std::size_t count = 1; count < 40; ++count) {
        const std::string parent = checkpoint->modules[random() % count].path;
        checkpoint->modules.push_back({parent + (parent.empty() ? "m" : ".m") + std::to_string(count), "Part"});
    }
    return ModuleTree(checkpoint);
}

RunReport randomRun(const ModuleTree& tree, std::mt19937& random)
{
    RunReport report;
    for (const Module& module : tree.modules()) {
        ModuleReport& own = report.modules.emplace_back(ModuleReport{module.path, module.type, DType::Fp16});
        if (random() % 4 == 0)
            continue;
        const auto peak = static_cast<double>(1 + random() % 60000);
        own.order = random();
        own.peak = peak;
        own.absMax = peak * 100;
        own.ranges = {{DType::Fp16, 0.5, peak, 1}, {DType::Fp32, 1, peak * 100, 2}};
        own.headroom = 65504 / peak;
        own.values = 1000;
        own.underflow = random() % 9;
        own.ownError = 1 / peak;
    }
    return report;
}

} // namespace

class ModuleSummaryTest : public QObject
{
    Q_OBJECT

private slots:
    void anInfinityIsHarmlessUnlessAFaultMayHaveMadeIt()
    {
        using Paths = std::set<std::string>;
        RunReport report;
        for (const char* path : {"", "attention", "mlp", "mlp.up", "clamp"})
            report.modules.push_back({.path = path, .infinities = 4});
        QCOMPARE(modulesWithHarmlessInfinities(report).size(), 5U);

        report.modules[3].overflow = 4;
        QCOMPARE(modulesWithHarmlessInfinities(report), Paths()); // without a reference, nothing clears them
        for (ModuleReport& module : report.modules)
            module.error = 0.001;
        report.modules[3].error = report.modules[4].inheritedError = HUGE_VAL;
        QCOMPARE(modulesWithHarmlessInfinities(report), Paths{"attention"});

        report.findings.push_back({.kind = FindingKind::ReferenceNonfinite});
        QCOMPARE(modulesWithHarmlessInfinities(report), Paths());
    }

    void theMarksInSightCoverEachResultOnce()
    {
        std::mt19937 random(1);
        for (int trial = 0; trial < 100; ++trial) {
            const ModuleTree tree = randomTree(random);
            const RunReport report = randomRun(tree, random);
            std::set<std::size_t> open;
            for (int count = 0; count < trial; ++count)
                open.insert(random() % tree.modules().size());
            const std::vector<ModuleSummary> marks = summarizeInSight(report, tree, open);
            QVERIFY(std::ranges::is_sorted(marks, {}, &ModuleSummary::order));

            std::vector<int> covers(tree.modules().size());
            for (const ModuleSummary& mark : marks) {
                double peak = 0;
                std::uint64_t underflow = 0;
                for (const std::size_t module : report.executionOrder()) {
                    if (mark.isOwnCode ? module != mark.module : !tree.isWithin(module, mark.module))
                        continue;
                    ++covers[module];
                    peak = std::max(peak, report.modules[module].peak.value());
                    underflow += report.modules[module].underflow;
                    QVERIFY(report.modules[module].ownError <= mark.ownError);
                }
                QVERIFY(mark.peak == peak && mark.headroom == 65504 / peak && mark.underflow == underflow);
                QVERIFY(mark.ranges.size() == 1 && mark.ranges[0].absMax == peak);
                QVERIFY(mark.widerRanges.at(0).absMax == peak * 100);
                QVERIFY(report.modules[mark.ownErrorModule].ownError == mark.ownError);
            }
            for (const std::size_t module : report.executionOrder())
                QCOMPARE(covers[module], 1);
        }
    }

    void aContainerHasTheWorstErrorOfItsChildrenAndACalledModuleItsOwn()
    {
        const auto checkpoint = std::make_shared<Checkpoint>();
        checkpoint->modules = {{"", "Net"}, {"h", "ModuleList"}, {"h.0", "Block"}, {"h.1", "Block"}};
        const RunReport report{.modules = {{.error = 0.1},
                                           {},
                                           {.order = 0, .error = 0.5, .inheritedError = 0.01},
                                           {.order = 1, .error = 0.2, .inheritedError = 0.5}}};
        const std::vector<ModuleSummary> sums = summarizeSubtrees(report, ModuleTree(checkpoint));
        QVERIFY(sums[0].error == 0.1 && sums[1].error == 0.5 && sums[1].inheritedError == 0.01);
    }
};

QTEST_GUILESS_MAIN(ModuleSummaryTest)
#include "ModuleSummaryTest.moc"
