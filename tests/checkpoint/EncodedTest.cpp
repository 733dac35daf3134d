#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/encoded/ScaledCodes.h"
#include "core/numeric/lowbit/Packing.h"
#include "tests/support/Fixtures.h"

#include <random>

using namespace halfwise;
using namespace halfwise::test;
using namespace std::string_literals;

namespace {

template <class Value>
TensorData tensorOf(DType dtype, std::vector<Value> values)
{
    const auto owner = std::make_shared<std::vector<Value>>(std::move(values));
    return TensorData::within(SharedBytes{std::as_bytes(std::span(*owner)), owner}, dtype, {std::ssize(*owner)}, {}, 0,
                              "it");
}

std::vector<float> floatsOf(const TensorData& data)
{
    const TensorData whole = contiguous(data);
    std::vector<float> values(data.count());
    widenValues(data.dtype, whole.bytes.data(), values.size(), values.data());
    return values;
}

std::string ggufText(const std::string& text)
{
    return littleEndian(text.size(), 8) + text;
}

std::string ggufNumber(const std::string& key, std::uint32_t value)
{
    return ggufText(key) + littleEndian(4, 4) + littleEndian(value, 4);
}

/// The description of a vector.
std::string ggufTensor(const std::string& name, std::uint64_t length, std::uint32_t type, std::uint64_t offset)
{
    return ggufText(name) + littleEndian(1, 4) + littleEndian(length, 8) + littleEndian(type, 4) +
           littleEndian(offset, 8);
}

std::string gguf(const std::vector<std::string>& entries, const std::vector<std::string>& tensors,
                 const std::string& data, std::uint32_t version = 3)
{
    std::string file =
        "GGUF" + littleEndian(version, 4) + littleEndian(tensors.size(), 8) + littleEndian(entries.size(), 8);
    for (const auto* list : {&entries, &tensors}) {
        for (const std::string& item : *list)
            file += item;
    }
    return file + std::string((32 - file.size() % 32) % 32, '\0') + data;
}

/// A field of a protocol buffer that holds text or a message.
std::string field(int number, const std::string& content)
{
    std::string bytes(1, static_cast<char>(number << 3 | 2));
    std::size_t length = content.size();
    for (; length >= 128; length /= 128)
        bytes += static_cast<char>(length % 128 + 128);
    return bytes + static_cast<char>(length) + content;
}

std::string onnxModel(const std::string& graph)
{
    return "\x08\x0a" + field(7, graph) + field(8, "\x10\x15");
}

/// An initialiser of two floats, whose values come from the fields in `rest`.
std::string twoFloats(const std::string& rest)
{
    return field(5, "\x08\x02\x10\x01" + field(8, "w") + rest);
}

std::string external(const std::string& location, const std::string& offset = "0")
{
    return twoFloats(field(13, field(1, "location") + field(2, location)) +
                     field(13, field(1, "offset") + field(2, offset)) + "\x70\x01");
}

} // namespace

class EncodedTest : public QObject
{
    Q_OBJECT

private slots:
    void codesOfAnyWidthInAnyBlocksAreScaled()
    {
        std::mt19937 random(1);
        for (int round = 0; round < 300; ++round) {
            ScaledCodes tensor;
            std::size_t count = 1;
            std::size_t blocks = 1;
            for (std::size_t axes = random() % 4; axes > 0; --axes) {
                const std::size_t length = 1 + random() % (axes == 1 && round % 10 == 0 ? 9000 : 12);
                const std::size_t block = 1 + random() % (length + 1);
                tensor.shape.push_back(static_cast<std::int64_t>(length));
                tensor.block.push_back(static_cast<std::int64_t>(block));
                count *= length;
                blocks *= (length + block - 1) / block;
            }
            const int bits = 1 + static_cast<int>(random() % 8);
            std::vector<std::uint8_t> codes(count);
            std::vector<float> scales(blocks);
            std::vector<std::int8_t> zeros(blocks);
            std::ranges::generate(codes, [&] { return random() % (1U << bits); });
            std::ranges::generate(scales, [&] { return static_cast<float>(random() % 999) / 7; });
            std::ranges::generate(zeros, [&] { return static_cast<std::int8_t>(random()); });
            std::vector<std::byte> packed(packedBytes(count, bits));
            packCodes(codes.data(), count, bits, packed.data());
            tensor.codes = {tensorOf(DType::UInt8, packed), bits, Numbers::Code::Offset};
            tensor.scales = tensorOf(DType::Fp32, scales);
            tensor.zeros = Numbers{tensorOf(DType::Int8, zeros)};

            std::vector<float> wanted;
            for (std::size_t index = 0; index < count; ++index) {
                std::int64_t block = 0;
                for (std::int64_t axis = std::ssize(tensor.shape), rest = index, stride = 1; axis-- > 0;) {
                    block += rest % tensor.shape[axis] / tensor.block[axis] * stride;
                    rest /= tensor.shape[axis];
                    stride *= (tensor.shape[axis] + tensor.block[axis] - 1) / tensor.block[axis];
                }
                wanted.push_back(static_cast<float>(codes[index] - (1 << (bits - 1)) - zeros[block]) * scales[block]);
            }
            QCOMPARE(floatsOf(tensor.values("it").value()), wanted);
            scales.push_back(1);
            tensor.scales = tensorOf(DType::Fp32, scales);
            QVERIFY(!tensor.values("it"));
        }
    }

    /// The gguf package decodes none of these, so the values follow ggml's definitions of the blocks.
    void theTypesOfKernelsAndSignsAreDecoded()
    {
        const Scratch scratch;
        const std::string half = "\x00\x38"s; // 0.5
        std::string data = half + "\xff\xff" + std::string(32, '\xfd');
        data.resize(64);
        data += "\0\0\0\x40"s + std::string(256, '\x05') + std::string(32, '\x7f');
        data.resize(384);
        data += half + std::string(16, '\x01');
        const auto checkpoint = openCheckpoint(scratch.write(
            "a", gguf({}, {ggufTensor("a", 32, 9, 0), ggufTensor("b", 256, 15, 64), ggufTensor("c", 128, 41, 384)},
                      data, 2)));
        QCOMPARE(floatsOf(checkpoint->tensors.at(0).data), std::vector<float>(32, -1.5));
        QCOMPARE(floatsOf(checkpoint->tensors.at(1).data), std::vector<float>(256, 10));
        const std::vector<float> signs = floatsOf(checkpoint->tensors.at(2).data);
        QCOMPARE((std::vector{signs[0], signs[1], signs[7], signs[120]}), (std::vector<float>{.5, -.5, -.5, .5}));
        QCOMPARE(checkpoint->byteCount(), 36U + 292 + 18);
    }

    void aTypeFromTheFutureReachesToTheNextTensor()
    {
        const Scratch scratch;
        const auto checkpoint = openCheckpoint(scratch.write(
            "a", gguf({}, {ggufTensor("a", 256, 999, 0), ggufTensor("b", 1, 0, 64)}, std::string(68, '\0'))));
        const StoredTensor& tensor = checkpoint->tensors.at(0);
        QVERIFY(isUndecodable(tensor));
        QCOMPARE(tensor.storedBytes(), 64U);
        VERIFY_CONTAINS(refusal([&] { floatsOf(tensor.data); }), "stored as ggml_type_999");
    }

    void badFilesAreRefusedWithTheirCause_data()
    {
        QTest::addColumn<QByteArray>("content");
        QTest::addColumn<QString>("cause");
        const auto row = [](const char* name, const std::string& content, const char* cause) {
            QTest::newRow(name) << QByteArray::fromStdString(content) << cause;
        };
        const std::string data(64, '\0');
        const std::string array = littleEndian(9, 4);
        std::string nested = ggufText("k") + array;
        std::string graphs;
        for (int level = 0; level < 1100; ++level)
            nested += array + littleEndian(1, 8);
        for (int level = 0; level < 40; ++level)
            graphs = field(1, field(5, field(6, graphs)));
        row("version 1", gguf({}, {}, "", 1), "version 1 of GGUF");
        row("big-endian", gguf({}, {}, "", 3 << 24), "big-endian");
        row("tensor count", "GGUF\3\0\0\0"s + std::string(16, '\x7f'), "opens up to 1,000,000");
        row("alignment", gguf({ggufNumber("general.alignment", 0)}, {}, ""), "no power of 2");
        row("value type", gguf({ggufText("k") + littleEndian(77, 4)}, {}, ""), "unknown type 77");
        row("long array", gguf({ggufText("k") + array + littleEndian(12, 4) + littleEndian(1ULL << 61, 8)}, {}, ""),
            "incomplete");
        row("nested arrays", gguf({nested}, {}, ""), "1000 levels");
        row("part of a block", gguf({}, {ggufTensor("w", 33, 2, 0)}, data), "blocks of 32");
        row("negative length", gguf({}, {ggufTensor("w", UINT64_MAX, 0, 0)}, data), "impossible shape");
        row("overlap", gguf({}, {ggufTensor("v", 9, 0, 0), ggufTensor("w", 1, 0, 32)}, data), "'w' overlaps");
        row("offset wraps", gguf({}, {ggufTensor("w", 1, 0, UINT64_MAX - 31)}, data), "out of range");
        row("part 3 of 2", gguf({ggufNumber("split.no", 2), ggufNumber("split.count", 2)}, {}, ""), "part 3 of 2");
        row("nested graphs", onnxModel(graphs), "levels deep");
        row("few values", onnxModel(twoFloats(field(9, "1234"))), "has 4 bytes of values, and its shape needs 8");
        row("no values", onnxModel(twoFloats("")), "saved without weights");
        row("cut varint", onnxModel(field(5, "\x10\x07" + field(7, "\x80"))), "cannot be parsed");
        row("field past its message", onnxModel("\x2a\x7f"), "damaged");
        row("data above", onnxModel(external("../data")), "no file within the model's folder");
        row("absolute data", onnxModel(external(Scratch().path("data"))), "no file within the model's folder");
        row("missing data", onnxModel(external("gone")), "gone, which is missing");
        row("short data", onnxModel(external("data", "4")), "data is incomplete");
        row("negative offset", onnxModel(external("data", "-8")), "'-8' as the offset");
    }

    void badFilesAreRefusedWithTheirCause()
    {
        QFETCH(QByteArray, content);
        QFETCH(QString, cause);
        const Scratch scratch;
        scratch.write("data", "12345678");
        VERIFY_CONTAINS(refusal([&] { openCheckpoint(scratch.write("a", content.toStdString())); }), cause);
    }

    void floatsThatAreNotPackedAreRead()
    {
        const Scratch scratch;
        const auto checkpoint =
            openCheckpoint(scratch.write("a", onnxModel(twoFloats("\x25\0\0\x80\x3f\x25\0\0\0\x40"s))));
        QCOMPARE(floatsOf(checkpoint->tensors.at(0).data), (std::vector<float>{1, 2}));
    }

    void aFileThatIsCutAnywhereIsIncomplete()
    {
        const Scratch scratch;
        for (const auto& [name, whole] :
             {std::pair{"a.gguf", gguf({ggufNumber("k", 1)}, {ggufTensor("w", 32, 8, 0)}, std::string(34, '\1'))},
              {"a.onnx", onnxModel(twoFloats(field(9, "12345678")))}}) {
            QCOMPARE(openCheckpoint(scratch.write(name, whole))->tensors.size(), 1U);
            for (std::size_t length = 1; length < whole.size(); ++length) {
                const auto path = scratch.write(name, whole.substr(0, length));
                VERIFY_CONTAINS(refusal([&] { openCheckpoint(path); }), "is incomplete");
            }
        }
    }

    void aFolderOpensARuntimesModelOnlyIfItHasNothingElse()
    {
        const Scratch scratch;
        scratch.write("model.onnx", onnxModel(""));
        QCOMPARE(openCheckpoint(scratch.path(""))->format->name, "onnx");
        scratch.write("model.gguf", gguf({}, {}, ""));
        VERIFY_CONTAINS(refusal([&] { openCheckpoint(scratch.path("")); }), "several checkpoints");
        scratch.writeWeights("best.safetensors", {});
        QCOMPARE(openCheckpoint(scratch.path(""))->format->name, "safetensors");
    }
};

QTEST_APPLESS_MAIN(EncodedTest)
#include "EncodedTest.moc"
