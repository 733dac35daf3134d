#include "core/export/Export.h"

#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/safetensors/Safetensors.h"
#include "core/export/ExportRun.h"
#include "core/export/ExportedConfig.h"
#include "core/export/ExportedFolder.h"
#include "core/export/FolderContents.h"

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// The shard size at which transformers splits a model by default.
constexpr std::uint64_t kUsualShardBytes = 50'000'000'000;

struct OutputShard {
    std::vector<ExportedTensor> tensors;
    Metadata metadata;
    std::string name;
};

std::vector<OutputShard> shardsAsInSource(const std::vector<ExportedTensor>& tensors, const Checkpoint& source)
{
    std::map<std::string_view, std::size_t> places;
    for (const StoredTensor& tensor : source.tensors) {
        places.emplace(tensor.name, tensor.shard);
        for (std::size_t part = 0; tensor.encoding && part < tensor.encoding->parts.size(); ++part)
            places.emplace(tensor.encoding->parts[part].name, tensor.encoding->parts[part].shard);
    }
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

/// Returns the text of the shards' index, with whatever else the source's index held.
std::string indexFor(const std::vector<OutputShard>& shards, const Checkpoint& source)
{
    Json index =
        source.shards.empty() ? Json::object() : parseJson(asText(source.file->bytes()), source.file->path().string());
    Json& map = index["weight_map"] = Json::object();
    std::uint64_t bytes = 0;
    for (const OutputShard& shard : shards) {
        for (const ExportedTensor& tensor : shard.tensors) {
            for (const std::string& key : tensor.keysInFile())
                map[key] = shard.name;
            bytes += tensor.byteCount();
        }
    }
    if (!index["metadata"].is_object())
        index["metadata"] = Json::object();
    index["metadata"]["total_size"] = bytes;
    return index.dump(2) + '\n';
}

/// Whether two configurations differ in nothing but what an export edits.
bool areAlike(std::string_view first, std::string_view second)
{
    const auto plain = [](std::string_view text) {
        return withWeightsName(withDType(withoutPlanCode(withoutLocalPaths(text)), DType::Fp32), "");
    };
    return plain(first) == plain(second);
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
    FolderWriter(ExportRun& run, fs::path folder, const Checkpoint& source, const FolderOptions& options,
                 const Progress& progress)
        : m_run(run), m_folder(std::move(folder)), m_source(source), m_options(options), m_progress(progress),
          m_earlier(m_folder, options.copied),
          m_contents(options.modelFolder.empty() ? folderContentsOf(source)
                                                 : modelFilesIn(options.modelFolder, filesOf(source))),
          m_stem(weightsStem(source, m_contents.files))
    {
        // The code of an earlier export's plan, which this export replaces or drops.
        std::erase_if(m_contents.files, [](const SideFile& file) { return file.name == kPlanCodeName; });
        std::erase(m_contents.leftOut, kPlanCodeName);
        if (!options.planCode.empty())
            m_contents.files.push_back(sideFileOf(kPlanCodeName, options.planCode));
    }

    ExportSummary write()
    {
        const auto stageAll = [this](Conversion& conversion) {
            cutShards(conversion);
            editSideFiles();
            checkEarlierWeights();
            checkEarlierSideFiles();
            stageFiles(conversion);
            addNotes(conversion);
        };
        const ExportSummary summary = m_run.write(stageAll, [this] {
            if (m_options.check)
                m_options.check(readablePaths());
            for (const auto& [name, checksum] : m_checksums)
                makeFolder((m_folder / name).parent_path());
            m_earlier.beginReplacing(m_checksums);
            for (const std::string& name : m_stale) {
                std::error_code ignored;
                if (fs::remove(m_folder / name, ignored) && fs::path(name).has_parent_path())
                    fs::remove((m_folder / name).parent_path(), ignored); // if that has left it empty
            }
        });
        if (summary.written)
            m_earlier.finishReplacing();
        return summary;
    }

private:
    bool hasBaseAndAdapter() const { return m_source.hasGraph && m_contents.find(kAdapterConfigName); }
    bool hasIndex() const { return m_shards.size() > 1; }
    /// The file that makes the folder open as a model.
    std::string entryName() const { return m_stem + (hasIndex() ? ".safetensors.index.json" : ".safetensors"); }

    bool isPresent(const std::string& name) const
    {
        std::error_code ignored;
        return fs::exists(fs::symlink_status(m_folder / name, ignored));
    }

    /// Whether the export reads that very file of its folder, so that an edit of it passes into the new one.
    bool isMadeFrom(const fs::path& source, const std::string& name) const
    {
        std::error_code ignored;
        return fs::equivalent(source, m_folder / name, ignored);
    }

    [[noreturn]] void refuseToReplace(const std::string& name) const
    {
        throw badInput("{} is not as an earlier export wrote it, and this one would replace it. Name a new folder, or "
                       "move that file away.",
                       (m_folder / name).string());
    }

    /// Returns where each file of the export can be read before it has its name.
    std::map<std::string, fs::path> readablePaths() const
    {
        std::map<std::string, fs::path> paths;
        for (const std::string& name : m_upToDate)
            paths[name] = fs::absolute(m_folder / name);
        for (const auto& [name, file] : m_staged)
            paths[name] = file->descriptorPath();
        return paths;
    }

    void cutShards(const Conversion& conversion)
    {
        std::vector<ExportedTensor> tensors;
        for (const ExportedTensor& tensor : conversion.tensors())
            (hasBaseAndAdapter() && isAdapterKey(tensor.key) ? m_adapter : tensors).push_back(tensor);
        m_shards = !m_source.shards.empty() && !m_options.maxShardBytes
                       ? shardsAsInSource(tensors, m_source)
                       : shardsBySize(tensors, m_source, m_options.maxShardBytes.value_or(kUsualShardBytes));
        for (std::size_t index = 0; index < m_shards.size(); ++index)
            m_shards[index].name = m_stem +
                                   (hasIndex() ? fmt::format("-{:05}-of-{:05}", index + 1, m_shards.size()) : "") +
                                   ".safetensors";
    }

    void editSideFiles()
    {
        for (SideFile& file : m_contents.files) {
            const std::string_view before = asText(file.content.bytes);
            if (file.name == kAdapterConfigName && !hasBaseAndAdapter() && withoutLocalPaths(before) != before)
                m_contents.notes.emplace_back(
                    "The adapter named its base by a path of this machine, and keeps only the "
                    "last name of it. Load the base first, and the adapter into it.");
            file = withoutLocalPaths(file);
            if (file.name != kConfigName)
                continue;
            const std::string text =
                m_run.finishedConfig(withWeightsName(withoutPlanCode(asText(file.content.bytes)), entryName()));
            file.content = sideFileOf(file.name, m_options.planCode.empty() ? text : withPlanCode(text)).content;
        }
    }

    void checkEarlierWeights() const
    {
        const std::set<fs::path> sources = filesOf(m_source);
        const std::vector<std::string>& earlier = m_earlier.weights();
        for (const std::string& name : earlier) {
            m_progress.report(-1, "Checking the earlier export");
            const auto isIt = [&](const fs::path& source) { return isMadeFrom(source, name); };
            if (std::none_of(sources.begin(), sources.end(), isIt) && !m_earlier.isUnedited(name, m_progress))
                refuseToReplace(name);
        }
        // A loader might prefer either of the first two to the new weights.
        std::vector<std::string> names{m_stem + ".safetensors", m_stem + ".safetensors.index.json"};
        for (const OutputShard& shard : m_shards)
            names.push_back(shard.name);
        for (const std::string& name : names) {
            if (isPresent(name) && std::count(earlier.begin(), earlier.end(), name) == 0)
                refuseToReplace(name);
        }
    }

    /// Throws if a side file cannot be replaced. Also finds the files that need no writing, that stay the user's, and
    /// that must go.
    void checkEarlierSideFiles()
    {
        for (const SideFile& file : m_contents.files) {
            if (!isPresent(file.name))
                continue;
            const MappedFile present(m_folder / file.name);
            const bool isSource = file.origin && isMadeFrom(file.origin->path(), file.name);
            const bool isExported = m_earlier.isUnedited(file.name, m_progress) ||
                                    (!m_earlier.hasList() && !isSource && file.name.ends_with("config.json") &&
                                     areAlike(asText(present.bytes()), asText(file.content.bytes)));
            if (isSource && !isExported)
                m_usersOwn.insert(file.name);
            if (asText(present.bytes()) == asText(file.content.bytes))
                m_upToDate.insert(file.name);
            else if (isExported || isSource)
                throwIfWriteProtected(present.path());
            else
                refuseToReplace(file.name);
        }
        const bool replacesAdapter = !m_adapter.empty() && isPresent(kAdapterWeightsName);
        if (replacesAdapter && !m_earlier.isUnedited(kAdapterWeightsName, m_progress))
            refuseToReplace(kAdapterWeightsName);
        for (const std::string& name : m_earlier.sideFiles()) {
            if (m_contents.find(name) || (replacesAdapter && name == kAdapterWeightsName) ||
                !m_earlier.isUnedited(name, m_progress))
                continue;
            throwIfWriteProtected(m_folder / name);
            m_stale.insert(name);
        }
        // A loader would take the tokenizer or the settings of an earlier export's model for this one's.
        std::vector<std::string> leftovers;
        std::error_code ignored;
        for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(m_folder, ignored), {})) {
            const std::string name = path.filename();
            if (isLoaderFile(name) && !m_contents.find(name) && !m_stale.contains(name))
                leftovers.push_back(name);
        }
        if (!leftovers.empty())
            throw badInput("{} holds {}, which this model lacks, and a loader would mix the two. Name a new folder, or "
                           "remove those files.",
                           m_folder.string(), listing(leftovers, 4));
    }

    AtomicFile& stage(const std::string& name)
    {
        std::error_code ignored;
        AtomicFile& file = m_run.stage(m_folder / name,
                                       fs::exists(m_folder, ignored) ? m_folder : fs::absolute(m_folder).parent_path());
        if (!isPresent(name) && !m_earlier.weights().empty()) // what was private stays so under a new name
            file.takePermissionsOf(m_folder / m_earlier.weights()[0]);
        m_staged[name] = &file;
        return file;
    }

    /// Stages all files. The one that makes the folder open as a model comes last, and so gets its name last.
    void stageFiles(Conversion& conversion)
    {
        for (const SideFile& file : m_contents.files) {
            if (!m_usersOwn.contains(file.name))
                m_checksums[file.name] = checksumOf(file.content.bytes, m_progress);
            if (m_upToDate.contains(file.name))
                continue;
            AtomicFile& copy = stage(file.name);
            Storage(file.content).read([&](Bytes piece) {
                conversion.advance(0);
                copy.write(piece);
            });
            if (file.origin)
                file.origin->throwIfChanged();
        }
        if (!m_adapter.empty()) {
            AtomicFile& file = stage(kAdapterWeightsName);
            writeSafetensors(conversion, m_adapter, {{"format", "pt"}}, file);
            m_checksums[kAdapterWeightsName] = checksumOf(file.map().bytes, m_progress);
        }
        const std::string index = hasIndex() ? indexFor(m_shards, m_source) : "";
        if (hasIndex())
            m_checksums[entryName()] = checksumOf(asBytes(index));

        // The list is written with blanks of the right length for the shards, which are filled in afterwards.
        for (const OutputShard& shard : m_shards)
            m_checksums[shard.name] = checksumOf({});
        const std::string blankList = dumpJson(m_checksums);
        Metadata own = conversion.metadata;
        own[kFilesMetadataKey] = blankList;
        AtomicFile* first = nullptr;
        for (const OutputShard& shard : m_shards) {
            AtomicFile& file = stage(shard.name);
            writeSafetensors(conversion, shard.tensors, mergedMetadata(shard.metadata, first ? Metadata() : own), file);
            m_checksums[shard.name] = checksumOf(file.map().bytes, m_progress);
            first = first ? first : &file;
        }
        const std::size_t place = asText(first->map().bytes).find(dumpJson(blankList));
        first->writeAt(place, asBytes(dumpJson(dumpJson(m_checksums))));
        if (hasIndex())
            stage(entryName()).write(index);
    }

    void addNotes(Conversion& conversion) const
    {
        std::vector<std::string>& notes = conversion.notes;
        if (const std::string old = m_source.file->path().filename(); !m_source.folder.empty() && old != entryName())
            notes.push_back(fmt::format("{} takes the place of {}.", entryName(), old));
        std::vector<std::string> unconverted;
        for (const SideFile& file : m_contents.files) {
            if (isWeightsFile(file.name))
                unconverted.push_back(file.name);
        }
        if (!unconverted.empty())
            notes.push_back(fmt::format("Copied as they are: {}.", listing(unconverted, 5)));
        if (!m_contents.find(kConfigName) && m_source.folder.empty())
            notes.emplace_back("The model came with no config.json, so the folder holds its weights alone.");
        if (std::error_code ignored; fs::equivalent(m_source.folder, m_folder, ignored)) // then all else stays in place
            return;
        conversion.leftOut = m_contents.leftOut;
        notes.insert(notes.end(), m_contents.notes.begin(), m_contents.notes.end());
        if (std::count(m_contents.leftOut.begin(), m_contents.leftOut.end(), kAdapterConfigName) > 0)
            notes.emplace_back("The export is the base model, without the adapter beside it.");
        if (!m_adapter.empty())
            notes.emplace_back("The adapter lies beside its base model, and transformers applies it where peft is "
                               "installed. PEFT's own AutoPeftModel would load the original base instead.");
        else if (m_contents.find(kAdapterConfigName))
            notes.emplace_back("The export is the adapter alone. --adapter keep or merge adds its base model.");
    }

    ExportRun& m_run;
    fs::path m_folder;
    const Checkpoint& m_source;
    const FolderOptions& m_options;
    const Progress& m_progress;
    ExportedFolder m_earlier;
    FolderContents m_contents;
    std::string m_stem;
    std::vector<OutputShard> m_shards;
    std::vector<ExportedTensor> m_adapter; ///< The tensors of an adapter that goes into a file beside its base model.
    std::set<std::string> m_upToDate;      ///< side files that the folder holds already
    /// Side files that the user has edited or added, in a folder that is its own source.
    std::set<std::string> m_usersOwn;
    std::set<std::string> m_stale; ///< The earlier export's side files that this export lacks.
    std::map<std::string, std::string> m_checksums;
    std::map<std::string, const AtomicFile*> m_staged;
};

} // namespace

ExportSummary exportFolder(const ModuleTree& tree, const PlanToWrite& plan, const fs::path& given,
                           const FolderOptions& options, const Progress& progress)
{
    const fs::path folder = given.has_filename() ? given : given.parent_path();
    ExportRun run(tree, plan, {ExportFormat::Folder, &formatNamed("safetensors"), folder, false, options.allowOverflow},
                  progress);
    return FolderWriter(run, folder, options.original ? *options.original : tree.checkpoint(), options, progress)
        .write();
}

} // namespace halfwise
