#include "core/search/FormatChoice.h"

#include <QTest>

#include <random>

using namespace halfwise;

namespace {

using Layers = std::vector<std::vector<LayerOption>>;

/// Returns the least harm of any choice within the budget, by trying them all.
double leastHarm(const Layers& layers, std::size_t first, std::uint64_t budget)
{
    double least = first == layers.size() ? 0 : HUGE_VAL;
    for (std::size_t option = 0; first < layers.size() && option < layers[first].size(); ++option) {
        if (const LayerOption& own = layers[first][option]; own.bytes <= budget)
            least = std::min(least, own.harm + leastHarm(layers, first + 1, budget - own.bytes));
    }
    return least;
}

} // namespace

class FormatChoiceTest : public QObject
{
    Q_OBJECT

private slots:
    void theChoiceIsTheBestThatFits()
    {
        std::mt19937_64 random(1);
        for (int trial = 0; trial < 120; ++trial) {
            const std::uint64_t largest = trial % 4 == 0 ? 1'000'000'000 : 1000;
            Layers layers(1 + random() % 6);
            for (std::vector<LayerOption>& options : layers)
                std::generate_n(std::back_inserter(options), 1 + random() % 4, [&] {
                    return LayerOption{random() % largest, static_cast<double>(random() % 1000)};
                });
            const std::uint64_t budget = random() % (largest * layers.size());
            const auto choice = chooseWithinBudget(layers, budget);
            QCOMPARE(choice.has_value(), std::isfinite(leastHarm(layers, 0, budget)));
            LayerOption sum{0, 0};
            for (std::size_t layer = 0; choice && layer < layers.size(); ++layer) {
                sum.bytes += layers[layer].at((*choice)[layer]).bytes;
                sum.harm += layers[layer].at((*choice)[layer]).harm;
            }
            const std::uint64_t slack = largest > 1000 ? layers.size() * (budget / 50'000 + 1) : 0;
            QVERIFY(sum.bytes <= budget);
            QVERIFY(sum.harm <= leastHarm(layers, 0, budget - slack));
        }
    }

    void anInfiniteHarmIsTakenOnlyIfNothingElseFits()
    {
        const Layers layers{{{1, HUGE_VAL}, {5, 9}}, {{1, 1}, {5, 0}}};
        QCOMPARE(chooseWithinBudget(layers, 6), (std::vector<std::size_t>{1, 0}));
        QCOMPARE(chooseWithinBudget(layers, 2), (std::vector<std::size_t>{0, 0}));
    }
};

QTEST_APPLESS_MAIN(FormatChoiceTest)
#include "FormatChoiceTest.moc"
