#include "core/checkpoint/ModelFolder.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ForeignFormats.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/gguf/Gguf.h"
#include "core/checkpoint/torch/Distributed.h"

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

const std::string kIndexSuffix = ".index.json";
/// The usual names of a model's weights, in the order in which `from_pretrained` looks for them.
const std::vector<std::string> kModelWeights{"model.safetensors", "pytorch_model.bin",
                                             "diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.bin"};
const std::vector<std::string> kAdapterWeights{kAdapterWeightsName, "adapter_model.bin"};

/// Returns whether a name is an index's: "model.safetensors.index.json", or a variant's
/// "model.safetensors.index.fp16.json".
bool isIndexName(const fs::path& path)
{
    return path.extension() == ".json" &&
           (path.stem().extension() == ".index" || path.stem().stem().extension() == ".index");
}

/// A link into the hub's cache counts even if its target is gone, so that the error can say so.
bool isPresent(const fs::path& path)
{
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

/// Returns whether a file is named as one for an inference runtime. Such files often lie beside their originals.
bool isNamedForRuntime(const fs::path& path)
{
    const FileFormat* format = formatWithExtension(path.extension().string());
    return format == &formatNamed("gguf") || format == &formatNamed("onnx");
}

/// Returns the folder's GGUF and ONNX models, with one file for a model that is split.
std::vector<std::string> runtimeModelsIn(const fs::path& folder)
{
    std::map<std::string, std::string> models;
    std::error_code ignored;
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder, ignored), {})) {
        if (const std::string name = path.filename(); isNamedForRuntime(path) && !name.starts_with('.'))
            models.emplace(firstGgufPartOf(name), name);
    }
    std::vector<std::string> names;
    for (const auto& [model, name] : models)
        names.push_back(name);
    return names;
}

/// What could be the folder's checkpoint: its indices, or else its files of weights.
std::vector<std::string> candidatesIn(const fs::path& folder)
{
    std::vector<std::string> indices;
    std::vector<std::string> files;
    std::error_code ignored;
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
        const std::string name = path.filename();
        if (isIndexName(path))
            indices.push_back(name);
        else if (formatWithExtension(path.extension().string()) && !isNamedForRuntime(path) && !name.starts_with('.') &&
                 name != "training_args.bin" && !name.starts_with("zero_pp_"))
            files.push_back(name);
    }
    std::vector<std::string>& found = indices.empty() ? files : indices;
    std::sort(found.begin(), found.end(), naturalLess);
    return found;
}

/// The first of these files that is there, by itself or as an index. Empty if none is.
fs::path firstPresent(const fs::path& folder, const std::vector<std::string>& names)
{
    for (const std::string& name : names) {
        for (const fs::path& path : {folder / name, folder / (name + kIndexSuffix)}) {
            if (isPresent(path))
                return path;
        }
    }
    return {};
}

/// By a variant's name, such as "fp16", the file or the index that `from_pretrained(variant=...)` would take.
std::map<std::string, fs::path> variantsIn(const fs::path& folder)
{
    std::error_code ignored;
    const std::set<fs::path> paths(fs::directory_iterator(folder, ignored), {});
    std::map<std::string, fs::path> variants;
    for (const fs::path usual : kModelWeights) {
        // The last is how diffusers named an index before its version 0.31.
        for (const auto& [before, after] : {std::pair{usual.stem().string() + '.', usual.extension().string()},
                                            {usual.string() + ".index.", ".json"},
                                            {usual.string() + '.', kIndexSuffix}}) {
            for (const fs::path& path : paths) {
                const std::string name = path.filename();
                const std::size_t ends = before.size() + after.size();
                if (name.size() > ends && name.starts_with(before) && name.ends_with(after) && !isShard(path))
                    variants.emplace(name.substr(before.size(), name.size() - ends), path);
            }
        }
    }
    return variants;
}

/// Python writes Infinity and NaN, which a JSON parser refuses. Each becomes a zero.
std::string withoutNonFiniteNumbers(std::string json)
{
    bool inString = false;
    for (std::size_t at = 0; at < json.size(); ++at) {
        inString = inString != (json[at] == '"');
        at += inString && json[at] == '\\' ? 1 : 0;
        for (const std::string_view word : {"Infinity", "NaN"}) {
            if (!inString && std::string_view(json).substr(at).starts_with(word))
                json.replace(at, word.size(), '0' + std::string(word.size() - 1, ' '));
        }
    }
    return json;
}

/// What "transformers_weights" names in the folder's configuration. Empty if it names nothing.
fs::path configuredWeights(const fs::path& folder)
{
    const std::string key = "transformers_weights";
    const std::string text = modelConfigIn(folder, {key});
    if (text.empty())
        return {};
    const std::string subject = folder / "config.json";
    const Json config = parseModelConfig(text, subject);
    if (!config.contains(key) || config[key].is_null())
        return {};
    const std::string name = config[key].is_string() ? config[key].get<std::string>() : "";
    if (!staysWithinFolder(name) || !(name.ends_with(".safetensors") || name.ends_with(".safetensors" + kIndexSuffix) ||
                                      name == "adapter_model.bin"))
        throw badInput(
            R"({}: "{}" must name a safetensors file or index inside that folder. Correct it, or remove it.)", subject,
            key);
    if (!isPresent(folder / name))
        throw badInput(R"({} names {} as its "{}", and that file is missing. Download it into that folder.)", subject,
                       name, key);
    return folder / name;
}

/// The index that a shard such as "model.fp16-00001-of-00002.safetensors" belongs to.
std::string indexNameFor(const std::string& shard)
{
    const fs::path whole = shard.substr(0, shard.rfind('-', shard.find("-of-0") - 1));
    return fmt::format("{}{}.index{}.json", whole.stem().string(), fs::path(shard).extension().string(),
                       whole.extension().string());
}

/// Returns the GGUF or ONNX model of a folder that has no default weights. Throws if it has others, several or none.
fs::path onlyRuntimeModelIn(const fs::path& folder)
{
    std::vector<std::string> found;
    for (const auto& [variant, path] : variantsIn(folder))
        found.push_back(path.filename());
    if (!found.empty())
        throw badInput("{} holds several variants of its weights and no default, so it is ambiguous: {}. Name one of "
                       "those files.",
                       folder.string(), listing(found, 5));
    found = candidatesIn(folder);
    const bool hasOnlyShards = !found.empty() && std::all_of(found.begin(), found.end(), isShard);
    if (found.empty()) {
        found = runtimeModelsIn(folder);
        if (found.size() == 1)
            return folder / found[0];
    }
    if (found.empty())
        refuseForeignFolder(folder);
    if (hasOnlyShards)
        throw badInput("{} holds shards, and their index is missing. Download {} into it.", folder.string(),
                       indexNameFor(found[0]));
    throw badInput("{} holds several checkpoints: {}. Name one of them.", folder.string(), listing(found, 5));
}

/// Reads an index, and returns the names of each shard's tensors.
std::map<std::string, std::set<std::string>> readIndex(const MappedFile& index)
{
    const std::string name = index.path().string();
    const std::string_view text = asText(index.bytes());
    if (text.substr(0, 16).find('{') == std::string_view::npos)
        refuseForeignFile(index);
    if (text.size() > kMaxHeaderBytes)
        throw badInput("{} has {}, and Halfwise reads an index of up to {}. It is probably damaged.", name,
                       formatBytes(text.size()), formatBytes(kMaxHeaderBytes));
    if (!trimmed(text).ends_with('}'))
        throw badInput("{} is incomplete: it ends after {}. Download it again.", name, formatBytes(text.size()));
    const Json json = parseJson(text, name);
    const auto map = json.find("weight_map");
    if (name.ends_with(".weights.json"))
        throw badInput("{} is the index of sharded Keras weights, which Halfwise reads one by one. Open a .weights.h5 "
                       "file beside it.",
                       name);
    if (map == json.end() || !map->is_object() || map->empty() ||
        !std::all_of(map->begin(), map->end(), std::mem_fn(&Json::is_string)))
        throw badInput(R"({} is no index: it needs a "weight_map" from tensors to files. Download it again.)", name);
    std::map<std::string, std::set<std::string>> shards;
    for (const auto& [tensor, shard] : map->items())
        shards[shard].insert(tensor);

    std::vector<std::string> missing;
    for (const auto& [shard, tensors] : shards) {
        if (!staysWithinFolder(shard))
            throw badInput("{} names the shard '{}' outside its own folder. Put the shards beside it.", name, shard);
        if (!isPresent(index.path().parent_path() / shard))
            missing.push_back(shard);
    }
    if (!missing.empty())
        throw badInput("{} lists {}, and {} {} missing. Download {} into that folder.", name,
                       formatCount(shards.size(), "shard", "shards"), listing(missing, 5),
                       missing.size() == 1 ? "is" : "are", missing.size() == 1 ? "it" : "them");
    return shards;
}

/// Sorts the tensors of all shards by name, and points each tie at whichever of its names now comes first.
void sortByName(std::vector<StoredTensor>& tensors)
{
    std::sort(tensors.begin(), tensors.end(), [](const auto& a, const auto& b) { return naturalLess(a.name, b.name); });
    std::map<std::pair<std::size_t, std::size_t>, std::size_t> firsts;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const std::size_t first =
            firsts.try_emplace({tensors[index].shard, *tensors[index].tiedTo}, index).first->second;
        tensors[index].tiedTo = first == index ? std::nullopt : std::optional(first);
    }
}

} // namespace

bool holdsAdapter(const fs::path& folder)
{
    return isPresent(folder / kAdapterConfigName) && !firstPresent(folder, kAdapterWeights).empty();
}

bool isAdapter(const Checkpoint& checkpoint)
{
    const fs::path file = fs::absolute(checkpoint.file->path());
    return std::ranges::count(kAdapterWeights, file.filename().string()) > 0 && holdsAdapter(file.parent_path());
}

fs::path snapshotOf(const fs::path& folder)
{
    std::error_code ignored;
    if (!fs::is_directory(folder / "snapshots", ignored) || !fs::is_directory(folder / "blobs", ignored))
        return folder;
    if (fs::is_regular_file(folder / "refs/main", ignored))
        return folder / "snapshots" / fs::path(trimmed(asText(MappedFile(folder / "refs/main").bytes()))).filename();
    const std::vector<fs::path> all(fs::directory_iterator(folder / "snapshots", ignored), {});
    return all.size() == 1 ? all[0] : folder / "snapshots";
}

fs::path weightsIn(const fs::path& folder)
{
    if (fs::path configured = configuredWeights(folder); !configured.empty())
        return configured;
    if (fs::path usual = firstPresent(folder, kModelWeights); !usual.empty())
        return usual;
    if (const auto variants = variantsIn(folder); !variants.empty())
        return variants.size() == 1 ? variants.begin()->second : fs::path();
    if (fs::path adapter = firstPresent(folder, kAdapterWeights); !adapter.empty())
        return adapter;
    if (holdsDistributedCheckpoint(folder)) // a file beside that holds something else, such as a scheduler's state
        return {};
    const std::vector<std::string> found = candidatesIn(folder);
    return found.size() == 1 && !isShard(found[0]) ? folder / found[0] : fs::path();
}

std::vector<std::string> pipelineComponents(const fs::path& folder)
{
    std::vector<std::string> names;
    std::error_code ignored;
    if (!fs::is_regular_file(folder / kPipelineIndex, ignored))
        return names;
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
        if (fs::is_regular_file(path / "config.json", ignored) && !candidatesIn(path).empty())
            names.push_back(path.filename());
    }
    std::sort(names.begin(), names.end(), naturalLess);
    return names;
}

Checkpoint readModelFolder(const fs::path& given)
{
    const fs::path folder = snapshotOf(given);
    if (const std::vector<std::string> components = pipelineComponents(folder); !components.empty())
        throw badInput(
            "{} is a diffusers pipeline. Choose a component with --component, or open one of its folders: {}.",
            folder.string(), listing(components, 8));
    fs::path weights = weightsIn(folder);
    if (weights.empty() && holdsDistributedCheckpoint(folder))
        return readDistributedFolder(folder);
    if (weights.empty())
        weights = onlyRuntimeModelIn(folder);
    const auto file = std::make_shared<const MappedFile>(weights);
    Checkpoint checkpoint = isIndexName(weights) ? readShards(file) : readCheckpointFile(file);
    checkpoint.folder = folder;
    if (const fs::path adapter = firstPresent(folder, kAdapterWeights); !adapter.empty() && adapter != weights)
        checkpoint.notes.push_back(fmt::format("The adapter {} lies beside these weights and is not among them.",
                                               adapter.filename().string()));
    return checkpoint;
}

bool looksLikeIndex(Bytes content)
{
    const std::string_view start = asText(content).substr(0, 1 << 16);
    const std::size_t key = start.find(R"("weight_map")");
    return key != std::string_view::npos && start.substr(0, key).find('\0') == std::string_view::npos;
}

Checkpoint readShards(const std::shared_ptr<const MappedFile>& index)
{
    Checkpoint checkpoint;
    checkpoint.file = index;
    std::vector<std::string> unlisted;
    for (auto& [name, wanted] : readIndex(*index)) {
        const auto file = std::make_shared<const MappedFile>(index->path().parent_path() / name);
        Checkpoint shard = readCheckpointFile(file);
        for (std::size_t position = 0; position < shard.tensors.size(); ++position) {
            StoredTensor& tensor = shard.tensors[position];
            if (wanted.erase(tensor.name) == 0) {
                unlisted.push_back(fmt::format("{} in {}", tensor.name, name));
                continue;
            }
            tensor.shard = checkpoint.shards.size();
            tensor.tiedTo = tensor.tiedTo.value_or(position);
            checkpoint.tensors.push_back(std::move(tensor));
        }
        if (!wanted.empty())
            throw badInput("{} lacks {}, which the index places there. They are from different saves, so download both "
                           "again.",
                           file->path().string(), listing({wanted.begin(), wanted.end()}, 3));
        checkpoint.format = shard.format;
        checkpoint.metadata.insert(shard.metadata.begin(), shard.metadata.end());
        checkpoint.notes.insert(checkpoint.notes.end(), shard.notes.begin(), shard.notes.end());
        checkpoint.otherContent.insert(checkpoint.otherContent.end(), shard.otherContent.begin(),
                                       shard.otherContent.end());
        checkpoint.shards.push_back({file, std::move(shard.metadata)});
    }
    sortByName(checkpoint.tensors);
    if (!unlisted.empty()) {
        checkpoint.notes.push_back(
            fmt::format("The index does not list {}, which is passed over.", listing(unlisted, 3)));
        checkpoint.otherContent.push_back(formatCount(unlisted.size(), "tensor", "tensors") +
                                          " that the index does not list");
    }
    return checkpoint;
}

bool isShard(const fs::path& path)
{
    return path.filename().string().find("-of-0") != std::string::npos;
}

bool isWeightsFile(const fs::path& path)
{
    static const std::set<std::string> foreign{".onnx_data", ".tflite", ".msgpack", ".ot", ".mlmodel"};
    return formatWithExtension(path.extension().string()) || foreign.contains(lowerCase(path.extension().string())) ||
           isIndexName(path) || isDistributedPart(path);
}

bool staysWithinFolder(const fs::path& name)
{
    return !name.is_absolute() && name.has_filename() && std::count(name.begin(), name.end(), "..") == 0;
}

std::string modelConfigIn(const fs::path& folder, const std::vector<std::string>& keys)
{
    if (std::error_code ignored; !fs::is_regular_file(folder / "config.json", ignored))
        return {};
    const MappedFile file(folder / "config.json");
    if (file.bytes().size() > kMaxHeaderBytes)
        throw badInput("{} has {}, and Halfwise reads a configuration of up to {}. It is probably damaged.",
                       file.path().string(), formatBytes(file.bytes().size()), formatBytes(kMaxHeaderBytes));
    const std::string text(asText(file.bytes()));
    const auto isThere = [&](const std::string& key) { return text.find('"' + key + '"') != std::string::npos; };
    return std::any_of(keys.begin(), keys.end(), isThere) ? text : "";
}

Json parseModelConfig(std::string text, std::string_view subject)
{
    return parseJson(withoutNonFiniteNumbers(std::move(text)), subject);
}

} // namespace halfwise
