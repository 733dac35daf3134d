#include "core/export/ExportedFolder.h"

#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/safetensors/Safetensors.h"
#include "core/export/ExportedConfig.h"
#include "core/export/FolderContents.h"

#include <zlib.h>

#include <algorithm>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// While a folder is being replaced, this one in it holds the earlier weights and the journal.
const fs::path kAsideFolder = ".halfwise-replaced";
const fs::path kJournal = kAsideFolder / "files.json";

/// Returns the folder's checkpoint if an export wrote it, and otherwise null.
std::shared_ptr<const Checkpoint> exportIn(const fs::path& folder)
{
    try {
        std::error_code ignored;
        const auto earlier = fs::is_directory(folder, ignored) ? openCheckpoint(folder) : nullptr;
        // A folder that merely holds an exported file is the user's own.
        const bool isOurs =
            earlier && earlier->folder == folder && earlier->metadata.contains(kPlanMetadataKey) &&
            earlier->file->path().filename().string().starts_with(weightsStem(*earlier) + ".safetensors");
        return isOurs ? earlier : nullptr;
    } catch (const Error&) {
        return nullptr;
    }
}

/// The span of the list of files in a safetensors header, or an empty one.
std::pair<std::size_t, std::size_t> placeOfList(Bytes file)
{
    const std::uint64_t length = looksLikeSafetensors(file) ? fromLittleEndian(asText(file)) : 0;
    const std::string_view header = asText(file).substr(0, 8 + std::min<std::uint64_t>(length, kMaxHeaderBytes));
    const std::size_t start = header.find(fmt::format(R"("{}":")", kFilesMetadataKey));
    const std::size_t end = header.find(R"(}")", start);
    return end == std::string_view::npos ? std::pair<std::size_t, std::size_t>() : std::pair(start, end);
}

} // namespace

std::string checksumOf(Bytes file, const Progress& progress)
{
    const auto [start, end] = placeOfList(file);
    uLong checksum = 0;
    for (const Bytes part : {file.first(start), file.subspan(end)}) {
        Storage(SharedBytes{part}).read([&](Bytes piece) {
            progress.throwIfCancelled();
            checksum = ::crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
            releasePages(piece);
        });
    }
    return fmt::format("{:08x}", checksum);
}

std::string weightsStem(const Checkpoint& source, const std::vector<SideFile>& files)
{
    for (const SideFile& file : files) {
        if (file.name == kConfigName && asText(file.content.bytes).find(R"("_diffusers_version")") != std::string::npos)
            return "diffusion_pytorch_model";
    }
    const std::string name = source.file->path().filename();
    for (const std::string stem : {"diffusion_pytorch_model", "adapter_model", "open_clip_model", "consolidated"}) {
        if (name.starts_with(stem))
            return stem;
    }
    return "model";
}

ExportedFolder::ExportedFolder(fs::path folder, const Checkpoint* copied) : m_folder(std::move(folder))
{
    std::error_code ignored;
    throwIfWriteProtected(m_folder);
    if (!fs::exists(m_folder, ignored) || (fs::is_directory(m_folder, ignored) && fs::is_empty(m_folder, ignored)))
        return;
    const auto addWeightsOf = [&](const Checkpoint& checkpoint) {
        m_weights.push_back(checkpoint.file->path().lexically_relative(checkpoint.folder));
        for (const Shard& shard : checkpoint.shards)
            m_weights.push_back(shard.file->path().lexically_relative(checkpoint.folder));
    };
    if (fs::is_regular_file(m_folder / kJournal, ignored)) {
        readList(asText(MappedFile(m_folder / kJournal).bytes()), (m_folder / kJournal).string());
        for (const std::string& name : sideFiles()) {
            if (isWeightsFile(name) && !fs::path(name).has_parent_path() && fs::exists(m_folder / name, ignored))
                m_weights.insert(isShard(name) ? m_weights.end() : m_weights.begin(), name);
        }
    } else if (const auto earlier = exportIn(m_folder)) {
        addWeightsOf(*earlier);
        const auto list = earlier->metadata.find(kFilesMetadataKey);
        m_hasList = list != earlier->metadata.end();
        if (m_hasList)
            readList(list->second, "The list of files in " + m_folder.string());
        for (const std::string& name : m_weights) {
            if (!m_hasList && !isNewerThanItsExport(name))
                m_checksums.emplace(name, "");
        }
    } else if (copied) {
        addWeightsOf(*copied);
        for (const std::string& name : m_weights)
            m_checksums.emplace(name, checksumOf(MappedFile(copied->folder / name).bytes()));
        for (const SideFile& file : folderContentsOf(*copied).files)
            m_checksums.emplace(file.name, checksumOf(withoutLocalPaths(file).content.bytes));
        std::erase_if(m_weights, [&](const std::string& name) { return !fs::exists(m_folder / name, ignored); });
    } else {
        throw badInput("{} exists and is no earlier export, and writing there could replace your files. Name a new or "
                       "an empty folder.",
                       m_folder.string());
    }
    for (const std::string& name : m_weights)
        throwIfWriteProtected(m_folder / name);
}

bool ExportedFolder::isExport(const fs::path& folder)
{
    std::error_code ignored;
    return fs::is_regular_file(folder / kJournal, ignored) || exportIn(folder);
}

void ExportedFolder::readList(std::string_view text, const std::string& subject)
{
    const Json list = parseJson(text, subject);
    for (const auto& [name, checksums] : list.items()) {
        for (const std::string& checksum : staysWithinFolder(name) ? textsIn(checksums) : std::vector<std::string>())
            m_checksums.emplace(name, checksum);
    }
}

/// Returns whether weights were edited after an export that has no list of checksums. The times tell: an export writes
/// its shards before its index, and that before its configuration.
bool ExportedFolder::isNewerThanItsExport(const std::string& weights) const
{
    std::error_code absent;
    const auto finished =
        fs::last_write_time(m_folder / (weights == m_weights[0] ? kConfigName : m_weights[0]), absent);
    return !absent && fs::last_write_time(m_folder / weights) > finished + std::chrono::seconds(2);
}

std::set<std::string> ExportedFolder::sideFiles() const
{
    std::set<std::string> names;
    for (const auto& [name, checksum] : m_checksums)
        names.insert(name);
    for (const std::string& name : m_weights)
        names.erase(name);
    return names;
}

bool ExportedFolder::isUnedited(const std::string& name, const Progress& progress) const
{
    const auto [first, last] = m_checksums.equal_range(name);
    const auto lists = [first = first, last = last](const std::string& checksum) {
        return std::any_of(first, last, [&](const auto& entry) { return entry.second == checksum; });
    };
    std::error_code ignored;
    return first != last && fs::is_regular_file(m_folder / name, ignored) &&
           (lists("") || lists(checksumOf(MappedFile(m_folder / name).bytes(), progress)));
}

void ExportedFolder::beginReplacing(const std::map<std::string, std::string>& coming) const
{
    OrderedJson journal = OrderedJson::object();
    for (const auto& [name, checksum] : m_checksums)
        journal[name].push_back(checksum);
    for (const auto& [name, checksum] : coming)
        journal[name].push_back(checksum);
    std::error_code failure;
    fs::create_directory(m_folder / kAsideFolder, failure);
    saveText(m_folder / kJournal, dumpJson(journal));
    for (const std::string& name : m_weights) {
        if (fs::rename(m_folder / name, m_folder / kAsideFolder / fs::path(name).filename(), failure); failure)
            throw systemFailure("{} cannot be replaced: {}. The earlier weights that it lacks are in {}.",
                                (m_folder / name).string(), failure.message(), (m_folder / kAsideFolder).string());
    }
}

void ExportedFolder::finishReplacing() const
{
    std::error_code ignored;
    fs::remove_all(m_folder / kAsideFolder, ignored);
}

} // namespace halfwise
