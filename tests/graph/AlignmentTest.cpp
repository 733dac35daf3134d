#include "core/graph/Alignment.h"

#include <QTest>

#include <random>

using namespace halfwise;

namespace {

using Operations = std::vector<const Operation*>;

std::size_t longestInCommon(const Operations& from, const Operations& to)
{
    std::vector<std::size_t> row(to.size() + 1);
    for (const Operation* operation : from) {
        const std::vector<std::size_t> above = row;
        for (std::size_t j = 0; j < to.size(); ++j)
            row[j + 1] = operation == to[j] ? above[j] + 1 : std::max(above[j + 1], row[j]);
    }
    return row.back();
}

} // namespace

class AlignmentTest : public QObject
{
    Q_OBJECT

    const std::array<Operation, 5> m_kinds{{{"add"}, {"mul"}, {"tanh"}, {"to"}, {"clamp"}}};

private slots:
    void asManyOperationsAsPossibleFindTheirLikeInOrder()
    {
        std::mt19937 random(3);
        for (int trial = 0; trial < 300; ++trial) {
            std::array<Operations, 2> lists;
            for (Operations& list : lists)
                std::generate_n(std::back_inserter(list), random() % 200,
                                [&] { return &m_kinds.at(random() % (1 + trial % 5)); });
            const auto& [from, to] = lists;
            std::size_t pairs = 0;
            std::size_t next = 0;
            const Counterparts twins = alignOperations(from, to);
            for (std::size_t i = 0; i < from.size(); ++i) {
                if (const std::optional<std::size_t> twin = twins[i]) {
                    QVERIFY(*twin >= next && from[i] == to.at(*twin));
                    next = *twin + 1;
                    ++pairs;
                }
            }
            QCOMPARE(pairs, longestInCommon(from, to));
        }
    }

    void aLongLoopWithACastInEachTurnStaysInStep()
    {
        Operations plain;
        Operations withCasts;
        for (std::size_t i = 0; i < 12000; ++i) {
            plain.push_back(&m_kinds.at(i % 3));
            withCasts.insert(withCasts.end(), {&m_kinds.at(i % 3), &m_kinds[3]});
        }
        const Counterparts twins = alignOperations(plain, withCasts);
        for (std::size_t i = 0; i < plain.size(); ++i)
            QCOMPARE(twins[i], std::optional(2 * i));
    }
};

QTEST_APPLESS_MAIN(AlignmentTest)
#include "AlignmentTest.moc"
