#include "core/checkpoint/Formats.h"

#include "core/base/Text.h"
#include "core/export/EmbeddedPlan.h"
#include "core/export/Export.h"
#include "core/numeric/Convert.h"
#include "tests/support/Fixtures.h"

#include <random>
#include <set>

using namespace halfwise;
using namespace halfwise::test;

namespace {

std::string valuesOf(const TensorData& data)
{
    std::string values;
    data.read([&](Bytes piece) { values += asText(piece); });
    return values;
}

/// Returns tensors of random shapes and values in several dtypes, and a second name for the first of them.
ModuleTree seededModel(const Scratch& scratch, std::uint64_t seed)
{
    constexpr std::array kStored{DType::Fp32, DType::Fp16, DType::Bf16, DType::Fp64, DType::Int64, DType::UInt8};
    std::mt19937_64 random(seed);
    std::vector<SafetensorsEntry> entries;
    for (std::size_t index = 0; index < 2 * kStored.size(); ++index) {
        TensorData layout{kStored.at(index % kStored.size()), std::vector<std::int64_t>(random() % 4)};
        std::ranges::generate(layout.shape, [&] { return 1 + random() % 5; });
        std::vector<double> numbers(layout.count());
        std::ranges::generate(numbers, [&] { return std::normal_distribution<double>()(random); });
        std::string bytes(reinterpret_cast<const char*>(numbers.data()), layout.byteCount());
        if (isPlanDType(layout.dtype))
            convertValues(DType::Fp64, numbers.data(), layout.dtype, bytes.data(), numbers.size());
        entries.push_back({fmt::format("block.{}.index", index), layout.dtype, layout.shape,
                           [bytes](const ByteSink& write) { write(asBytes(bytes)); }});
    }
    writeSafetensors(scratch.path("source"), std::move(entries), {{"owner", "test"}});

    const auto checkpoint = std::make_shared<Checkpoint>(*openCheckpoint(scratch.path("source")));
    checkpoint->tensors.push_back({.name = "head.weight", .data = checkpoint->tensors[0].data, .tiedTo = 0});
    return ModuleTree(checkpoint);
}

} // namespace

class FormatsTest : public QObject
{
    Q_OBJECT

private slots:
    void everyRowIsConsistent()
    {
        std::set<std::string_view> seen;
        for (const FileFormat& format : fileFormats()) {
            QVERIFY(seen.insert(format.name).second);
            QCOMPARE(format.matches != nullptr, format.read != nullptr);
            QCOMPARE(format.label.empty(), format.extensions.empty());
            QVERIFY(!format.isExportable() || !format.extensions.empty());
            QVERIFY(format.rewritesAs.empty() || formatNamed(format.rewritesAs).write);
            for (const std::string_view extension : format.extensions) {
                QVERIFY(seen.insert(extension).second);
                QVERIFY(extension.starts_with('.') && extension == lowerCase(extension));
                QCOMPARE(knownExtensionOf(fmt::format("a.v1{}", extension)), extension);
                VERIFY_CONTAINS((filePatterns() + ' ').c_str(), fmt::format("*{} ", extension).c_str());
            }
        }
    }

    void everyWritableFormatReadsBackWhatItWrote()
    {
        const Scratch scratch;
        const Plan plan{{{"block.[0-5]", DType::Bf16}, {"block.[67]", DType::Fp64}}};
        std::uint64_t seed = 0;
        for (const FileFormat& format : fileFormats()) {
            if (!format.write)
                continue;
            for (const std::string_view extension : format.extensions) {
                const ModuleTree source = seededModel(scratch, ++seed);
                const Resolution resolution = resolve(plan, source);
                const auto path = scratch.path(fmt::format("out{}", extension));
                QVERIFY(exportModel(source, plan, path, false, {}).written);

                const ModuleTree written(openCheckpoint(path));
                QCOMPARE(written.checkpoint().format, &format);
                QCOMPARE(written.checkpoint().metadata.contains("owner"), format.holdsAnyMetadata);
                QCOMPARE(written.isTied(written.findTensor("head.weight").value()), format.holdsTies);
                QCOMPARE(embeddedPlan(written.checkpoint()).value().rules, plan.rules);
                QCOMPARE(written.tensors().size(), source.tensors().size());
                for (std::size_t index = 0; index < source.tensors().size(); ++index) {
                    const StoredTensor& before = source.tensors()[index];
                    const TensorData& after = written.tensors()[written.findTensor(before.name).value()].data;
                    std::string expected = valuesOf(before.data);
                    if (const std::string stored = expected; before.isConvertible()) {
                        expected.resize(after.byteCount());
                        convertValues(before.data.dtype, stored.data(), after.dtype, expected.data(), after.count());
                    }
                    QCOMPARE(after.dtype, resolution.tensors[index]);
                    QCOMPARE(after.shape, before.data.shape);
                    QCOMPARE(valuesOf(after), expected);
                }
            }
        }
        QVERIFY(seed > 0);
    }

    void aFormatWithNoWriterIsRefusedAsAnExport()
    {
        const Scratch scratch;
        const ModuleTree source = seededModel(scratch, 1);
        for (const FileFormat& format : fileFormats()) {
            if (format.write || format.extensions.empty() || format.name == "pt2" || format.name == "onnx")
                continue;
            const auto path = scratch.path(fmt::format("out{}", format.extensions[0]));
            VERIFY_CONTAINS(refusal([&] { exportModel(source, Plan(), path, false, {}); }),
                            format.isExportable() ? std::string(format.requiredContent).c_str() : "does not write");
        }
        QCOMPARE(scratch.fileCount(), 1);
    }

    void aNameSaysWhatAnExportWrites()
    {
        QCOMPARE(exportFormatOf("best.PTH.tar"), ExportFormat::Weights);
        QCOMPARE(exportFormatOf("a.pt/model.pt2"), ExportFormat::Pt2);
        QCOMPARE(exportFormatOf("plan.py"), ExportFormat::Python);
        for (const char* name : {"model", "model-v1.5", "model.pt/", ".pt"})
            QCOMPARE(exportFormatOf(name), ExportFormat::Folder);
        VERIFY_CONTAINS(refusal([] { exportFormatOf("model.tar"); }), "name that ends in .safetensors, .pt, ");
    }

    void anExportMayReplaceItsSource()
    {
        const Scratch scratch;
        const auto path = scratch.writeWeights("a.safetensors", {{"a.w", {1, -2}}, {"b.w", {3}}});
        const Plan plan{{{"a", DType::Bf16}}};
        QVERIFY(exportModel(ModuleTree(openCheckpoint(path)), plan, path, false, {}).mixed);
        const auto exported = openCheckpoint(path);
        QCOMPARE(asText(exported->tensors[0].data.bytes), std::string_view("\x80\x3F\x00\xC0", 4));
        QCOMPARE(exported->metadata.at("owner"), "test");
        VERIFY_CONTAINS(exported->metadata.at("halfwise_plan").c_str(), R"("a.w":"bf16")");
    }

    void aRefusedOrCancelledExportKeepsTheOldFile()
    {
        const Scratch scratch;
        const ModuleTree tree(openCheckpoint(scratch.writeWeights("in", {{"var", {1e5, 1}}})));
        const auto out = scratch.write("out.safetensors", "earlier work");
        const ExportSummary refused = exportModel(tree, Plan::uniform(DType::Fp16), out, false, {});
        QVERIFY(!refused.written);
        VERIFY_CONTAINS(refused.describe("out").c_str(), "var: 1 value beyond the range of fp16");

        std::stop_source stop;
        const Progress cancelling{[&](double, const std::string&) { stop.request_stop(); }, stop.get_token()};
        QCOMPARE(refusal([&] { exportModel(tree, Plan(), out, false, cancelling); }, Error::Kind::Cancelled),
                 "Cancelled.");
        QCOMPARE(scratch.read("out.safetensors"), "earlier work");
        QCOMPARE(scratch.fileCount(), 2);
        QVERIFY(exportModel(tree, Plan::uniform(DType::Fp16), out, true, {}).written);
    }
};

QTEST_GUILESS_MAIN(FormatsTest)
#include "FormatsTest.moc"
