#include "tests/fuzz/Targets.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/names/Conventions.h"
#include "core/checkpoint/safetensors/Safetensors.h"
#include "core/checkpoint/torch/SavedObject.h"
#include "core/checkpoint/torch/TorchSave.h"
#include "core/checkpoint/zip/ZipWriter.h"
#include "core/export/EmbeddedPlan.h"
#include "core/export/Snippet.h"
#include "core/graph/Program.h"
#include "core/numeric/Convert.h"
#include "core/plan/Totals.h"

#include <cmath>
#include <fstream>
#include <numeric>
#include <unistd.h>

namespace halfwise::fuzz {
namespace {

/// Strides of zero let a few bytes stand for any number of values, and reading them all proves nothing more.
constexpr std::uint64_t kMostValues = 4096;
constexpr std::size_t kMostTensors = 100;

void require(bool holds, const char* property)
{
    if (!holds)
        throw std::logic_error(property);
}

std::string valuesOf(const TensorData& data, DType dtype)
{
    std::string values;
    if (data.count() > kMostValues)
        return values;
    data.read([&](Bytes piece) { values += asText(piece); });
    require(values.size() == data.byteCount(), "a tensor has as many bytes as its shape says");
    if (dtype == data.dtype)
        return values;
    std::string converted(byteSize(dtype, data.count()), '\0');
    convertValues(data.dtype, values.data(), dtype, converted.data(), data.count());
    return converted;
}

/// A NaN equals any other: its sign and its quiet bit depend on the instructions that converted it.
bool areSameValues(const std::string& first, const std::string& second, DType dtype)
{
    if (!isPlanDType(dtype) || first.size() != second.size())
        return first == second;
    const auto widened = [dtype](const std::string& bytes) {
        std::vector<double> values(bytes.size() / byteWidth(dtype));
        convertValues(dtype, bytes.data(), DType::Fp64, values.data(), values.size());
        return values;
    };
    return std::ranges::equal(widened(first), widened(second), [](double one, double other) {
        return std::isnan(one) ? std::isnan(other) : one == other && std::signbit(one) == std::signbit(other);
    });
}

/// What opening does after any reader, and then the start of an export.
void use(Checkpoint checkpoint)
{
    for (std::size_t index = 0; index < std::min(checkpoint.tensors.size(), kMostTensors); ++index) {
        if (const StoredTensor& tensor = checkpoint.tensors[index]; !isUndecodable(tensor))
            valuesOf(tensor.data, tensor.data.dtype);
    }
    fixQuantisationScales(checkpoint.tensors);
    checkpoint.sets = findWeightSets(checkpoint.tensors);
    const ModuleTree tree(std::make_shared<const Checkpoint>(std::move(checkpoint)));
    sumPerModule(tree, resolve({{{"*", DType::Bf16}}}, tree));
}

using StorageBytes = std::function<Bytes(std::string_view key)>;

SavedObject readObject(std::string_view input, const StorageBytes& bytesOf, Checkpoint& checkpoint)
{
    auto pickle = std::make_unique<const Pickle>(SharedBytes{asBytes(input)}, "it");
    TorchPickle::Storages storages;
    for (const PickleValue& value : pickle->values()) {
        if (const auto id = StorageId::of(value, "it"))
            storages.emplace(id->key, SharedBytes{bytesOf(id->key)});
    }
    const ScriptSources sources = [](std::string_view) {
        return "class M(Module):\n  __parameters__ = [\"weight\", ]\n";
    };
    return {std::make_shared<const TorchPickle>(std::move(pickle), std::move(storages), "it"), "", sources, checkpoint};
}

/// A whole file in the format from before the zip, or else a data.pkl. That one is also rewritten with other dtypes,
/// and must then read back with the same names and the converted values.
void pickleTarget(std::string_view input)
{
    if (looksLikeLegacyTorch(asBytes(input)))
        return use(readLegacyTorch({asBytes(input)}, "it"));

    std::array<std::uint8_t, 256> storage{};
    std::iota(storage.begin(), storage.end(), 0);
    Checkpoint before;
    const SavedObject object = readObject(
        input, [&](auto) { return std::as_bytes(std::span(storage)); }, before);
    use(before);
    if (before.tensors.size() > kMostTensors)
        return;

    std::vector<ExportedTensor> wanted;
    for (const StoredTensor& tensor : before.tensors) {
        const std::size_t first = tensor.tiedTo.value_or(wanted.size());
        const DType other = kPlanDTypes.at((first * (input.size() % 3)) % kPlanDTypes.size());
        wanted.push_back({tensor.name, &tensor, before.tensors[first].isConvertible() ? other : tensor.data.dtype});
    }
    std::vector<OutputStorage> storages;
    const std::string rewritten = object.retyped(Conversion(wanted, true, "", {}), storages);
    std::map<std::string, std::string, std::less<>> written;
    for (const OutputStorage& output : storages)
        written[output.key] = valuesOf(output.values, output.dtype);

    Checkpoint after;
    const auto writtenBytes = [&](std::string_view key) {
        require(written.contains(key), "each storage of the rewritten pickle is written");
        return asBytes(written.find(key)->second);
    };
    try {
        readObject(rewritten, writtenBytes, after);
    } catch (const Error& error) {
        require(false, error.what());
    }
    require(after.tensors.size() == wanted.size(), "a rewritten pickle has the same tensors");
    for (std::size_t index = 0; index < wanted.size(); ++index) {
        const TensorData& got = after.tensors[index].data;
        const TensorData& old = wanted[index].stored->data;
        require(after.tensors[index].name == wanted[index].key && got.shape == old.shape, "names and shapes stay");
        require(got.dtype == wanted[index].dtype, "a rewritten tensor has the chosen dtype");
        require(areSameValues(valuesOf(got, got.dtype), valuesOf(old, got.dtype), got.dtype),
                "and the converted values");
    }
}

/// A whole file, or else a line for the header and then the data, so that the header can change its length.
std::string safetensorsFile(std::string_view input)
{
    std::string file(input);
    if (!looksLikeSafetensors(asBytes(input))) {
        const std::size_t end = std::min(input.find('\n'), input.size());
        file = littleEndian(end, 8) + file.erase(end, 1);
    }
    return file;
}

void safetensorsTarget(std::string_view input)
{
    if (const std::string file = safetensorsFile(input); looksLikeSafetensors(asBytes(file)))
        use(readSafetensors({asBytes(file)}, "it"));
}

/// A folder for the formats that look beside their file.
class ScratchFolder
{
public:
    ScratchFolder() { std::filesystem::create_directory(m_path); }
    ~ScratchFolder() { std::filesystem::remove_all(m_path); }
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    std::filesystem::path write(const std::string& name, std::string_view content) const
    {
        std::ofstream(m_path / name, std::ios::binary) << content;
        return m_path / name;
    }

private:
    std::filesystem::path m_path = std::filesystem::temp_directory_path() / fmt::format("halfwise-{}", ::getpid());
};

/// A whole file. If it is the first of two parts, the second is the rest of the input from the next signature on.
void ggufTarget(std::string_view input)
{
    if (!input.starts_with("GGUF"))
        return;
    const ScratchFolder folder;
    const std::size_t second = std::min(input.find("GGUF", 1), input.size());
    folder.write("a-00002-of-00002.gguf", input.substr(second));
    use(*openCheckpoint(folder.write("a-00001-of-00002.gguf", input.substr(0, second))));
}

/// A whole file, which is also its own external data.
void onnxTarget(std::string_view input)
{
    if (input.starts_with('\x08'))
        use(*openCheckpoint(ScratchFolder().write("a.onnx", input)));
}

/// A line for config.json, and then the weights as `safetensorsFile` takes them.
void compressedTarget(std::string_view input)
{
    const std::size_t end = std::min(input.find('\n'), input.size());
    const std::string weights = safetensorsFile(input.substr(std::min(end + 1, input.size())));
    if (!looksLikeSafetensors(asBytes(weights)))
        return;
    const ScratchFolder folder;
    folder.write("config.json", input.substr(0, end));
    use(*openCheckpoint(folder.write("model.safetensors", weights)));
}

/// A zip, or else its entries in the open: each follows a line such as "@@@ models/model.json".
void writeArchive(std::string_view input, const std::filesystem::path& path)
{
    constexpr std::string_view kMark = "\n@@@ ";
    AtomicFile file(path);
    if (input.starts_with("PK")) {
        file.write(input);
    } else {
        ZipWriter zip(file, "model/");
        for (std::size_t at = input.find(kMark); at != std::string_view::npos;) {
            const std::size_t start = at + kMark.size();
            const std::string_view entry = input.substr(start, (at = input.find(kMark, start)) - start);
            const std::string_view name = entry.substr(0, entry.find('\n'));
            zip.add(std::string(name), entry.substr(std::min(name.size() + 1, entry.size())));
        }
        zip.finish();
    }
    file.commit();
}

void pt2Target(std::string_view input)
{
    struct Scratch {
        std::filesystem::path path =
            std::filesystem::temp_directory_path() / fmt::format("halfwise-{}.pt2", ::getpid());
        ~Scratch() { ::unlink(path.c_str()); }
    } const scratch;
    writeArchive(input, scratch.path);
    Graph graph;
    try {
        graph = Graph::load(scratch.path);
    } catch (const Error&) {
        use(*openCheckpoint(scratch.path)); // its weights may be listed all the same
        throw;
    }
    use(graph.tree->checkpoint());
    const Plan mixed{{{"*", DType::Fp16}, {"own:", DType::Fp32}}};
    Program::link(graph, 0, mixed, false).counterpartsIn(Program::link(graph, 0, {}, true));
}

void planTarget(std::string_view input)
{
    const Plan plan = Plan::parse(input, "it");
    const Plan again = Plan::parse(dumpJson(plan.toJson()), "it");
    require(again.rules == plan.rules && again.autocast == plan.autocast && again.saved.tensors == plan.saved.tensors,
            "a plan reads back as it was saved");

    Checkpoint checkpoint;
    for (const char* name :
         {"embed.weight", "block.0.fc.weight", "block.0.fc.bias", "block.1.norm.weight", "head.weight"})
        checkpoint.tensors.push_back({name, TensorData::decoded({}, DType::Fp32, {0}, name)});
    checkpoint.tensors.back().tiedTo = 0;
    checkpoint.modules = {{"block.0.fc", "Linear"}, {"block.1.norm", "LayerNorm"}};
    checkpoint.inputs = {"x"};
    const ModuleTree tree(std::make_shared<const Checkpoint>(std::move(checkpoint)));
    require(resolve(planToEmbed(plan, tree), tree).tensors == resolve(plan, tree).tensors, "saving changes no dtype");
    pythonSnippet(tree, plan);
}

} // namespace

const std::map<std::string, std::function<void(std::string_view)>>& targets()
{
    static const std::map<std::string, std::function<void(std::string_view)>> all{{"pickle", pickleTarget},
                                                                                  {"safetensors", safetensorsTarget},
                                                                                  {"pt2", pt2Target},
                                                                                  {"plan", planTarget},
                                                                                  {"gguf", ggufTarget},
                                                                                  {"onnx", onnxTarget},
                                                                                  {"compressed", compressedTarget}};
    return all;
}

std::string tryInput(const std::string& target, std::string_view input)
{
    try {
        targets().at(target)(input);
    } catch (const Error& error) {
        require(error.kind() == Error::Kind::BadInput, error.what());
        return error.what();
    }
    return {};
}

} // namespace halfwise::fuzz
