#include "core/base/AtomicFile.h"
#include "core/checkpoint/torch/Pickle.h"
#include "core/numeric/Statistics.h"
#include "tests/support/Fixtures.h"

#include <numeric>
#include <random>

using namespace halfwise;
using namespace halfwise::test;
using namespace std::string_literals;

namespace {

QByteArray safetensors(const QByteArray& header, int dataBytes)
{
    const auto length = static_cast<quint64>(header.size());
    return QByteArray(reinterpret_cast<const char*>(&length), sizeof length) + header + QByteArray(dataBytes, '\0');
}

QByteArray entry(const char* name, const char* dtype, const char* shape, const char* offsets)
{
    return QString(R"("%1":{"dtype":"%2","shape":[%3],"data_offsets":[%4]})").arg(name, dtype, shape, offsets).toUtf8();
}

/// A pickled vector of two floats, which are all of the storage "0".
const QByteArray kTensor =
    QByteArray::fromStdString("ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x01"
                              "0U\x03"
                              "cpuK\x02NtQK\0K\x02\x85K\x01\x85tR"s);

/// A torch.save file from before the zip. Its storage holds 1 and 2.
QByteArray legacy(const QByteArray& object, bool withStorage = false)
{
    const QByteArray start = QByteArray::fromHex("80028a0a6cfc9c46f9206aa850192e80024de9032e80027d2e8002");
    return start + object +
           (withStorage ? ".]U\x01"
                          "0a." +
                              QByteArray::fromHex("02000000000000000000803f00000040")
                        : ".].");
}

/// Changes a few bytes, or cuts the end off.
std::string mutated(std::string content, std::mt19937& random)
{
    for (std::size_t changes = 1 + random() % 3; changes > 0; --changes)
        content[random() % content.size()] = static_cast<char>(random() % 2 == 0 ? random() : '0' + random() % 10);
    return random() % 8 == 0 ? content.substr(0, random() % content.size()) : content;
}

} // namespace

class CheckpointTest : public QObject
{
    Q_OBJECT

private slots:
    void whatIsWrittenReadsBackInNaturalOrder()
    {
        const Scratch scratch;
        const auto checkpoint =
            openCheckpoint(scratch.writeWeights("any name", {{"l.10.w", {1, 2}}, {"l.2.w", {3}}, {"\"é\"", {}}}));
        QCOMPARE(checkpoint->metadata.at("owner"), "test");
        QCOMPARE(checkpoint->byteCount(), 12U);
        QCOMPARE(checkpoint->tensors.at(0).name, "\"é\"");
        QCOMPARE(checkpoint->tensors.at(1).name, "l.2.w");
        const std::vector<float> values{1, 2};
        QCOMPARE(asText(checkpoint->tensors.at(2).data.bytes), asText(std::as_bytes(std::span(values))));
    }

    void badFilesAreRefusedWithTheirCause_data()
    {
        QTest::addColumn<QByteArray>("content");
        QTest::addColumn<QString>("cause");
        const QByteArray w = entry("w", "F32", "2", "0,8");
        QTest::newRow("empty") << QByteArray() << "is empty";
        QTest::newRow("LFS pointer") << QByteArray("version https://git-lfs.github.com/spec/v1\n") << "Git LFS";
        QTest::newRow("web page") << QByteArray("\n<!DOCTYPE html><html>") << "HTML";
        QTest::newRow("server's answer") << QByteArray("{\"error\":\"Invalid token\"}") << "Invalid token";
        QTest::newRow("only zeros") << QByteArray(100, '\0') << "incomplete download";
        QTest::newRow("TFLite") << QByteArray("\x1c\0\0\0TFL3", 8) << "TensorFlow Lite";
        QTest::newRow("npy") << QByteArray("\x93NUMPY\x01") << "numpy.savez";
        QTest::newRow("gzip") << QByteArray("\x1f\x8b\x08") << "Unpack it";
        QTest::newRow("plain pickle") << QByteArray("\x80\x04}\x94\x8c\x0bhello world\x94K\x01s.")
                                      << "plain Python pickle";
        QTest::newRow("Flax") << QByteArray("\x81\xa6params\x80") << "Flax";
        QTest::newRow("plan") << QByteArray(R"({"halfwise_plan": 1})") << "--plan";
        QTest::newRow("huge header") << QByteArray("\0\0\0\x10\0\0\0\0{}", 10) << "limit is 100";
        QTest::newRow("out of range") << safetensors('{' + entry("x", "F32", "1", "400,404") + '}', 4)
                                      << "out of range";
        QTest::newRow("deep pickle") << legacy(QByteArray(2000, ']') + QByteArray(1999, 'a')) << "1000 levels";
        QTest::newRow("pickle that doubles")
            << legacy(kTensor + QByteArray("2\x86").repeated(40), true) << "more than Halfwise opens";
        QTest::newRow("view beyond its storage")
            << legacy(QByteArray(kTensor).replace("K\x02\x85", "K\x03\x85"), true) << "out of range";
        QTest::newRow("missing storage") << legacy(kTensor) << "storages are not those";
        QTest::newRow("cut HDF5") << QByteArray("\x89HDF\r\n") << "incomplete";
        QTest::newRow("cut zip") << QByteArray("PK\x03\x04 and no more") << "incomplete";
        QTest::newRow("cut header") << safetensors('{' + w + '}', 8).left(20) << "incomplete";
        QTest::newRow("cut data") << safetensors('{' + w + '}', 7) << "incomplete";
        QTest::newRow("trailing data") << safetensors('{' + w + '}', 9) << "follow its last tensor";
        QTest::newRow("overlap") << safetensors('{' + w + ',' + entry("x", "F32", "2", "4,12") + '}', 12)
                                 << "'x' overlaps";
        QTest::newRow("gap") << safetensors('{' + entry("x", "F32", "1", "4,8") + '}', 8) << "gap";
        QTest::newRow("shape too large") << safetensors('{' + entry("w", "F32", "3", "0,8") + '}', 8)
                                         << "span 8 bytes, and it needs 12";
        QTest::newRow("shape too small") << safetensors('{' + entry("w", "F32", "1", "0,8") + '}', 8)
                                         << "span 8 bytes, and it needs 4";
        QTest::newRow("shape wraps") << safetensors('{' + entry("w", "U8", "4294967296,4294967296", "0,0") + '}', 0)
                                     << "impossible shape";
        QTest::newRow("negative shape") << safetensors('{' + entry("w", "F32", "-2", "0,8") + '}', 8)
                                        << "impossible shape";
        QTest::newRow("unknown dtype") << safetensors('{' + entry("w", "F24", "2", "0,6") + '}', 6) << "F24";
        QTest::newRow("no JSON") << safetensors("{oops", 0) << "not valid JSON";
    }

    void badFilesAreRefusedWithTheirCause()
    {
        QFETCH(QByteArray, content);
        QFETCH(QString, cause);
        const Scratch scratch;
        VERIFY_CONTAINS(refusal([&] { openCheckpoint(scratch.write("a", content.toStdString())); }), cause);
    }

    void aStorageViewOfEarlyPyTorchBecomesAnOffset()
    {
        const Scratch scratch;
        const QByteArray view =
            QByteArray(kTensor).replace("Nt", "U\x01vK\x01K\x01\x87t").replace("K\x02\x85", "K\x01\x85");
        const auto old = openCheckpoint(scratch.write("old", legacy(view, true).toStdString()));
        const Progress progress;
        Conversion conversion({{"tensor", &old->tensors.at(0), DType::Fp32}}, false, "", progress);
        AtomicFile file(scratch.path("new"));
        old->rewrite(conversion, file);
        file.commit();
        for (const auto& checkpoint : {old, openCheckpoint(scratch.path("new"))})
            QCOMPARE(scanTensor(checkpoint->tensors.at(0).data).min, 2.0);
    }

    void aDamagedFileIsRefusedOrLiesWithinItself()
    {
        const Scratch scratch;
        scratch.writeWeights("good", {{"a.w", {1, 2, 3}}, {"b", {4}}});
        const std::string good = scratch.read("good");
        std::mt19937 random(5);
        int refused = 0;
        for (int trial = 0; trial < 1500; ++trial) {
            try {
                const auto checkpoint = openCheckpoint(scratch.write("bad", mutated(good, random)));
                for (const StoredTensor& tensor : checkpoint->tensors)
                    QVERIFY(tensor.data.bytes.empty() ||
                            &tensor.data.bytes.back() <= &checkpoint->file->bytes().back());
            } catch (const Error& error) {
                QCOMPARE(error.kind(), Error::Kind::BadInput);
                ++refused;
            }
        }
        QVERIFY(refused > 750);
    }

    void stridedValuesAreReadInRowMajorOrder()
    {
        std::vector<std::int32_t> storage(400);
        std::iota(storage.begin(), storage.end(), 0);
        std::mt19937 random(6);
        const auto draw = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
        for (int trial = 0; trial < 500; ++trial) {
            const std::vector<std::int64_t> shape{draw(4), 1 + draw(4), 1 + draw(4)},
                strides{draw(20), draw(20), draw(3)};
            const std::int64_t offset = draw(9);
            std::vector<std::int32_t> wanted;
            for (std::int64_t i = 0; i < shape[0] * shape[1] * shape[2]; ++i)
                wanted.push_back(static_cast<std::int32_t>(offset + i / shape[2] / shape[1] * strides[0] +
                                                           i / shape[2] % shape[1] * strides[1] +
                                                           i % shape[2] * strides[2]));
            std::string got;
            TensorData::within(SharedBytes{std::as_bytes(std::span(storage))}, DType::Int32, shape, strides, offset,
                               "it")
                .read([&](Bytes piece) { got += asText(piece); });
            QCOMPARE(got, asText(std::as_bytes(std::span(wanted))));
        }
    }

    void aPickledCallIsOnlyRecorded()
    {
        const std::string good = "\x80\x02}q\x00X\x01\x00\x00\x00kcbuiltins\nprint\nJ\xfe\xff\xff\xff\x85Rs."s;
        const Pickle pickle({asBytes(good)}, "it");
        const PickleValue& call = pickle.root().find("k");
        QCOMPARE(call.module, "builtins");
        QCOMPARE(call.text, "print");
        QCOMPARE((*call.arguments)[0].integer, -2);

        std::mt19937 random(7);
        for (int trial = 0; trial < 5000; ++trial) {
            const std::string bad = mutated(good, random);
            const QString outcome = refusal([&] { Pickle({asBytes(bad)}, "it").root(); });
            QVERIFY2(outcome == "no error" || outcome.startsWith("it is damaged") ||
                         outcome.startsWith("it is incomplete"),
                     qPrintable(outcome));
        }
    }
};

QTEST_APPLESS_MAIN(CheckpointTest)
#include "CheckpointTest.moc"
