#include "core/diff/CheckpointDiff.h"
#include "core/diff/NameMatching.h"
#include "tests/support/Fixtures.h"

#include <numeric>
#include <random>

using namespace halfwise;
using namespace halfwise::test;

namespace {

using Names = std::vector<std::string>;

std::shared_ptr<Checkpoint> checkpointOf(std::vector<StoredTensor> tensors)
{
    const Scratch scratch;
    auto checkpoint = std::make_shared<Checkpoint>(*openCheckpoint(scratch.writeWeights("empty", {})));
    checkpoint->tensors = std::move(tensors);
    return checkpoint;
}

/// A vector that is decoded in pieces of `step` values, and fails at the end if `fails`.
TensorData inSteps(const std::vector<float>& values, std::size_t step, bool fails = false)
{
    const auto decode = [&values, step, fails](const ByteSink& consume) {
        for (std::size_t done = 0; done < values.size(); done += step)
            consume(std::as_bytes(std::span(values).subspan(done, std::min(step, values.size() - done))));
        if (fails)
            throw badInput("The checksum is wrong.");
    };
    return TensorData::decoded(decode, DType::Fp32, {std::ssize(values)}, "it");
}

/// Returns each first name's counterpart, or "".
Names counterpartsOf(const Names& first, const Names& second)
{
    const auto named = [](const Names& names) {
        Checkpoint checkpoint;
        for (const std::string& name : names)
            checkpoint.tensors.push_back({name});
        return checkpoint;
    };
    Names found;
    for (const std::optional<std::size_t> index : matchNames(named(first), named(second)).counterparts)
        found.push_back(index ? second[*index] : "");
    return found;
}

} // namespace

class DiffTest : public QObject
{
    Q_OBJECT

private slots:
    void namesMatchThroughWrappersAndPrefixes()
    {
        const Names plain{"fc.weight", "block.0.bias"};
        for (const Names& wrapped : {Names{"module.fc.weight", "module.block.0.bias"},
                                     {"_orig_mod.fc.weight", "_orig_mod.block._orig_mod.0.bias"},
                                     {"state_dict.model.module.fc.weight", "state_dict.model.module.block.0.bias"}}) {
            QCOMPARE(counterpartsOf(plain, wrapped), wrapped);
            QCOMPARE(counterpartsOf(wrapped, plain), plain);
        }
        QCOMPARE(counterpartsOf({"a.b.fc.weight"}, {"c.d.fc.weight"}), Names{"c.d.fc.weight"});
        QCOMPARE(counterpartsOf({"fc.weight"}, {"ema.fc.weight", "state_dict.fc.weight"}),
                 Names{"state_dict.fc.weight"});
        QCOMPARE(counterpartsOf({"bert.a.w", "bert.b.w", "head.w"}, {"a.w", "b.w", "head.w"}),
                 (Names{"a.w", "b.w", "head.w"}));
        QCOMPARE(counterpartsOf({"module.w", "w"}, {"w", "module.w"}), (Names{"module.w", "w"}));
    }

    void otherLayersAreNotTakenForPrefixes()
    {
        QCOMPARE(counterpartsOf({"fc.weight", "fc.bias"}, {"head.weight", "head.bias"}), (Names{"", ""}));
        QCOMPARE(counterpartsOf({"layers.0.fc.weight"}, {"layers.1.fc.weight"}), Names{""});
        QCOMPARE(counterpartsOf({"layers.0.mlp.up.weight"}, {"layers.1.mlp.up.weight"}), Names{""});
        QCOMPARE(counterpartsOf({"model.q.weight"}, {"model.k.weight"}), Names{""});
    }

    void piecesOfAnyLengthsMeet()
    {
        std::mt19937 random(1);
        std::vector<float> before(kPieceBytes / 4 + 1000);
        std::iota(before.begin(), before.end(), 0);
        std::vector<float> after = before;
        for (const std::size_t index : {std::size_t{0}, std::size_t{77'777}, after.size() - 1})
            after[index] += 2;
        std::vector<StoredTensor> first;
        std::vector<StoredTensor> second;
        for (int index = 0; index < 6; ++index) {
            const auto data = [&](const std::vector<float>& values, bool isInPlace) {
                const TensorData decoded = inSteps(values, 1000 + random() % 500'000);
                return isInPlace ? decoded.inMemory() : decoded;
            };
            first.push_back({std::to_string(index), data(before, index == 1 || index == 3)});
            second.push_back({std::to_string(index), data(after, index == 2 || index == 3)});
        }
        const CheckpointDiff diff = diffCheckpoints(checkpointOf(first), checkpointOf(second), {});
        QCOMPARE(diff.total().count, 6 * before.size());
        QCOMPARE(diff.total().changed, 6U * 3);
        QCOMPARE(diff.total().largest, 2);
        QCOMPARE(static_cast<double>(diff.total().squares), 6 * 3 * 4);
    }

    void aFailureOrACancellationEndsBothSides()
    {
        const std::vector<float> values(kPieceBytes);
        const auto sound = checkpointOf({{"w", inSteps(values, 70'000)}});
        const auto damaged = checkpointOf({{"w", inSteps(values, 50'000, true)}});
        VERIFY_CONTAINS(refusal([&] { diffCheckpoints(sound, damaged, {}); }), "checksum");
        VERIFY_CONTAINS(refusal([&] { diffCheckpoints(damaged, sound, {}); }), "checksum");

        std::stop_source stop;
        double last = 0;
        const Progress progress{[&](double fraction, const std::string& /*stage*/) {
                                    if ((last = fraction) > 0.3)
                                        stop.request_stop();
                                },
                                stop.get_token()};
        QCOMPARE(refusal([&] { diffCheckpoints(sound, sound, progress); }, Error::Kind::Cancelled), "Cancelled.");
        QVERIFY(last < 0.4);
    }
};

QTEST_APPLESS_MAIN(DiffTest)
#include "DiffTest.moc"
