#include "core/plan/Export.h"

#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/Safetensors.h"
#include "core/plan/ExportRun.h"
#include "core/plan/FolderContents.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <regex>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

const std::string kConfig = "config.json";
/// Where transformers itself splits a model.
constexpr std::uint64_t kUsualShardBytes = 50'000'000'000;

/// `from_pretrained` gives every weight one dtype. This one holds them all. Absent if no weight has changed.
std::optional<DType> commonDType(const std::vector<ExportedTensor>& tensors)
{
    std::set<DType> dtypes;
    bool changed = false;
    for (const ExportedTensor& tensor : tensors) {
        if (tensor.identity && tensor.stored->isConvertible())
            dtypes.insert(tensor.dtype);
        changed = changed || tensor.dtype != tensor.stored->data.dtype;
    }
    if (!changed || dtypes.empty())
        return std::nullopt;
    return dtypes.size() == 1 ? *dtypes.begin() : dtypes.contains(DType::Fp64) ? DType::Fp64 : DType::Fp32;
}

/// Edits the text, since Python writes numbers such as Infinity that a JSON parser refuses.
std::string withDType(std::string_view config, DType dtype)
{
    static const std::regex entry(R"re(("(?:torch_)?dtype"\s{0,99}:\s{0,99})(?:"b?float(?:16|32|64)"|null))re");
    std::string text = std::regex_replace(std::string(config), entry, fmt::format("$01\"{}\"", torchName(dtype)));
    // With no entry, transformers takes the dtype of whichever weight comes first.
    if (!std::regex_search(text, entry) && text.find(R"("model_type")") != std::string::npos)
        text.insert(text.find('{') + 1, fmt::format("\n  \"dtype\": \"{}\",", torchName(dtype)));
    return text;
}

/// The name that the source's library looks for, without its extension.
std::string weightsStem(const Checkpoint& source, const std::vector<SideFile>& files = {})
{
    for (const SideFile& file : files) {
        if (file.name == kConfig && asText(file.content.bytes).find(R"("_diffusers_version")") != std::string::npos)
            return "diffusion_pytorch_model";
    }
    const std::string name = source.file->path().filename();
    for (const std::string stem : {"diffusion_pytorch_model", "adapter_model", "open_clip_model", "consolidated"}) {
        if (name.starts_with(stem))
            return stem;
    }
    return "model";
}

struct OutputShard {
    std::vector<ExportedTensor> tensors;
    Metadata metadata;
    std::string name;
};

std::vector<OutputShard> shardsAsInSource(const std::vector<ExportedTensor>& tensors, const Checkpoint& source)
{
    std::map<std::string_view, std::size_t> places;
    for (const StoredTensor& tensor : source.tensors)
        places.emplace(tensor.name, tensor.shard);
    std::vector<OutputShard> shards;
    for (const Shard& shard : source.shards)
        shards.push_back({{}, shard.metadata});
    for (const ExportedTensor& tensor : tensors)
        shards[places[tensor.key]].tensors.push_back(tensor);
    return shards;
}

/// A tensor over the limit gets a shard to itself.
std::vector<OutputShard> shardsBySize(const std::vector<ExportedTensor>& tensors, const Checkpoint& source,
                                      std::uint64_t limit)
{
    std::vector<OutputShard> shards{{{}, source.metadata}};
    std::uint64_t filled = 0;
    for (const ExportedTensor& tensor : tensors) {
        if (filled > 0 && filled + tensor.byteCount() > limit) {
            shards.push_back({{}, source.metadata});
            filled = 0;
        }
        shards.back().tensors.push_back(tensor);
        filled += tensor.byteCount();
    }
    return shards;
}

/// With whatever else the source's index held.
std::string indexFor(const std::vector<OutputShard>& shards, const Checkpoint& source)
{
    Json index =
        source.shards.empty() ? Json::object() : parseJson(asText(source.file->bytes()), source.file->path().string());
    Json& map = index["weight_map"] = Json::object();
    std::uint64_t bytes = 0;
    for (const OutputShard& shard : shards) {
        for (const ExportedTensor& tensor : shard.tensors) {
            map[tensor.key] = shard.name;
            bytes += tensor.byteCount();
        }
    }
    if (!index["metadata"].is_object())
        index["metadata"] = Json::object();
    index["metadata"]["total_size"] = bytes;
    return index.dump(2) + '\n';
}

/// The files of its weights. Throws if the folder holds anything, unless it is an export or `isOurs`.
std::set<fs::path> earlierWeightsIn(const fs::path& folder, bool isOurs)
{
    std::error_code ignored;
    if (!fs::exists(folder, ignored) || (fs::is_directory(folder, ignored) && fs::is_empty(folder, ignored)))
        return {};
    if (!isOurs && !isExportedFolder(folder))
        throw badInput("{} exists and is no earlier export, and writing there could replace your files. Name a new or "
                       "an empty folder.",
                       folder.string());
    return filesOf(*openCheckpoint(folder));
}

/// A loader would take the tokenizer or the settings of an earlier export's model for this one's.
void checkForLeftovers(const fs::path& folder, const FolderContents& contents)
{
    std::vector<std::string> leftovers;
    std::error_code ignored;
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder, ignored), {})) {
        const auto replaces = [&](const SideFile& file) { return file.name == path.filename(); };
        if (isSideFile(path.filename(), false) && std::none_of(contents.files.begin(), contents.files.end(), replaces))
            leftovers.push_back(path.filename());
    }
    if (!leftovers.empty())
        throw badInput("{} holds {}, which this model lacks, and a loader would mix the two. Name a new folder, or "
                       "remove those files.",
                       folder.string(), listing(leftovers, 4));
}

void makeFolder(const fs::path& folder)
{
    std::error_code failure;
    if (fs::create_directories(folder, failure); failure)
        throw badInput("The folder {} cannot be made: {}.", folder.string(), failure.message());
}

class FolderWriter
{
public:
    FolderWriter(ExportRun& run, fs::path folder, const Checkpoint& source, const FolderOptions& options)
        : m_run(run), m_folder(std::move(folder)), m_source(source), m_options(options),
          m_contents(folderContentsOf(source))
    {
        checkForLeftovers(m_folder, m_contents);
    }

    ExportSummary write()
    {
        const auto stageAll = [this](Conversion& conversion) {
            writeWeights(conversion);
            writeSideFiles(conversion);
        };
        return m_run.write(stageAll, [this] {
            for (const fs::path& path : m_written)
                makeFolder(path.parent_path());
        });
    }

    bool wrote(const fs::path& path) const { return m_written.contains(path); }

private:
    AtomicFile& stage(const std::string& name)
    {
        std::error_code ignored;
        m_written.insert(m_folder / name);
        return m_run.stage(m_folder / name,
                           fs::exists(m_folder, ignored) ? m_folder : fs::absolute(m_folder).parent_path());
    }

    void writeWeights(Conversion& conversion)
    {
        const bool asInSource = !m_source.shards.empty() && !m_options.maxShardBytes;
        std::vector<OutputShard> shards = asInSource ? shardsAsInSource(conversion.tensors(), m_source)
                                                     : shardsBySize(conversion.tensors(), m_source,
                                                                    m_options.maxShardBytes.value_or(kUsualShardBytes));
        const std::string stem = weightsStem(m_source, m_contents.files);
        const bool hasIndex = shards.size() > 1;
        for (std::size_t index = 0; index < shards.size(); ++index) {
            OutputShard& shard = shards[index];
            shard.name =
                stem + (hasIndex ? fmt::format("-{:05}-of-{:05}", index + 1, shards.size()) : "") + ".safetensors";
            writeSafetensors(conversion, shard.tensors,
                             safetensorsMetadata(shard.metadata, index == 0 ? conversion.metadata : Metadata()),
                             stage(shard.name));
        }
        if (const std::string old = m_source.file->path().filename();
            !m_source.folder.empty() && !old.starts_with(stem + '.'))
            conversion.notes.push_back(
                fmt::format("{}.safetensors takes the place of {}.", stem + (hasIndex ? "-*" : ""), old));
        if (hasIndex)
            stage(stem + ".safetensors.index.json").write(indexFor(shards, m_source));
    }

    void writeSideFiles(Conversion& conversion)
    {
        const std::optional<DType> dtype = commonDType(conversion.tensors());
        std::vector<std::string> unconverted;
        for (const SideFile& file : m_contents.files) {
            if (m_written.contains(m_folder / file.name))
                continue;
            AtomicFile& copy = stage(file.name);
            if (file.name == kConfig && dtype)
                copy.write(withDType(asText(file.content.bytes), *dtype));
            else
                Storage(file.content).read([&](Bytes piece) {
                    conversion.advance(0);
                    copy.write(piece);
                });
            if (file.origin)
                file.origin->throwIfChanged();
            if (isWeightsFile(file.name) && file.name != "training_args.bin")
                unconverted.push_back(file.name);
        }
        conversion.leftOut = m_contents.leftOut;
        if (!unconverted.empty())
            conversion.notes.push_back(fmt::format("Copied as they are: {}.", listing(unconverted, 5)));
        if (!m_written.contains(m_folder / kConfig) && m_source.folder.empty())
            conversion.notes.emplace_back("The model came with no config.json, so the folder holds its weights alone.");
    }

    ExportRun& m_run;
    fs::path m_folder;
    const Checkpoint& m_source;
    const FolderOptions& m_options;
    FolderContents m_contents;
    std::set<fs::path> m_written;
};

} // namespace

bool isExportedFolder(const fs::path& folder)
{
    try {
        std::error_code ignored;
        const auto earlier = fs::is_directory(folder, ignored) ? openCheckpoint(folder) : nullptr;
        // A folder that merely holds an exported file is the user's own.
        return earlier && earlier->folder == folder && earlier->metadata.contains(kPlanMetadataKey) &&
               earlier->file->path().filename().string().starts_with(weightsStem(*earlier) + ".safetensors");
    } catch (const Error&) {
        return false;
    }
}

void checkExportFolder(const fs::path& folder)
{
    earlierWeightsIn(folder, false);
}

ExportSummary exportFolder(const ModuleTree& tree, const Plan& plan, const fs::path& given,
                           const FolderOptions& options, const Progress& progress)
{
    const fs::path folder = given.has_filename() ? given : given.parent_path();
    const std::set<fs::path> stale = earlierWeightsIn(folder, options.replaces);
    ExportRun run(tree, plan, {ExportFormat::Folder, folder, false, options.allowOverflow}, progress);
    FolderWriter writer(run, folder, options.original ? *options.original : tree.checkpoint(), options);
    ExportSummary summary = writer.write();
    for (const fs::path& path : stale) {
        if (std::error_code ignored; summary.written && !writer.wrote(path))
            fs::remove(path, ignored);
    }
    return summary;
}

} // namespace halfwise
