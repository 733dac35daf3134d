#include "app/sources/CaptureCache.h"

#include "app/process/Installation.h"
#include "app/process/PythonProcess.h"
#include "app/process/SetUp.h"
#include "core/base/AtomicFile.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/export/Export.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// A file or a folder that an entry was made from.
struct Dependency {
    std::string path;
    bool ignoresReports = false; ///< True to skip reports and projects, which users save beside a model.
    std::size_t fingerprint = 0; ///< The state of the files when the entry was made. Only a receipt sets it.
};
HALFWISE_JSON(Dependency, ("path", path), ("ignores_reports", ignoresReports), ("fingerprint", fingerprint))

/// What a cache entry was made from.
struct Receipt {
    std::vector<Dependency> dependencies;
    Json hubFile; ///< Identifies the revision of a hub model to Python. It is null for any other entry.
};
HALFWISE_JSON(Receipt, ("dependencies", dependencies), ("hub_file", hubFile))

/// An archive or a copy can restore a file's time of modification, but no program can set its time of change.
std::string stampLine(const fs::path& file)
{
    struct stat status = {};
    ::stat(file.c_str(), &status);
    return fmt::format("{} {} {} {}.{} {}.{}\n", file.string(), status.st_ino, status.st_size, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/// Returns a hash that changes whenever the file, or any file in the folder, does.
std::size_t fingerprintOf(const Dependency& dependency)
{
    static const std::set<fs::path> reports{".html", ".csv", ".pdf", ".png", ".halfwise"};
    std::error_code ignored;
    if (!fs::is_directory(dependency.path, ignored))
        return std::hash<std::string>()(stampLine(dependency.path));
    const fs::recursive_directory_iterator files(dependency.path, fs::directory_options::skip_permission_denied,
                                                 ignored);
    std::string text;
    for (const fs::path& file : std::set<fs::path>(files, {})) {
        if (!fs::is_directory(file, ignored) && !(dependency.ignoresReports && reports.contains(file.extension())))
            text += stampLine(file);
    }
    return std::hash<std::string>()(text);
}

/// Returns the checkpoint's path with its shards and the files that it links to.
std::vector<Dependency> dependenciesOf(const Checkpoint& checkpoint)
{
    std::vector<Dependency> all{{checkpoint.path(), true}};
    for (const Shard& shard : checkpoint.shards)
        all.push_back({shard.file->path()});
    for (const auto& linked : checkpoint.linkedFiles)
        all.push_back({linked->path()});
    return all;
}

/// Returns the model's files and data, Halfwise's Python, and the PyTorch of the engine and of the user's environment.
std::vector<Dependency> dependenciesOf(const CaptureRequest& request)
{
    const std::size_t function = request.source.rfind(".py:");
    std::vector<Dependency> all{
        {function == std::string::npos ? request.source : request.source.substr(0, function + 3), true},
        {request.data},
        {request.inputs},
        {request.python},
        {programPath("halfwise-python")},
        {programPath("../share/halfwise/built-for.txt")}};
    if (!request.weights.empty())
        std::ranges::copy(dependenciesOf(*openCheckpoint(request.weights)), std::back_inserter(all));
    // A denoiser's inputs come from the other parts of its pipeline.
    std::error_code ignored;
    if (const fs::path pipeline = fs::canonical(request.source, ignored).parent_path();
        fs::is_directory(request.source, ignored) && fs::exists(pipeline / kPipelineIndex, ignored))
        all.push_back({pipeline, true});
    const fs::path libraries =
        request.python.empty() ? "" : fs::path(request.python).parent_path().parent_path() / "lib";
    for (const fs::path& version : std::set<fs::path>(fs::directory_iterator(libraries, ignored), {})) {
        if (version.filename().string().starts_with("python"))
            all.push_back({version / "site-packages/torch/version.py"});
    }
    std::erase_if(all, [&](const Dependency& dependency) { return !fs::exists(dependency.path, ignored); });
    return all;
}

Dependency withFingerprint(Dependency dependency)
{
    dependency.path = fs::absolute(dependency.path);
    dependency.fingerprint = fingerprintOf(dependency);
    return dependency;
}

/// Returns an entry's receipt, or nothing if it is missing or damaged, or if one of its dependencies has changed.
std::optional<Receipt> currentReceipt(const fs::path& folder)
{
    try {
        const auto receipt = Json::parse(std::ifstream(folder / CacheEntry::kReceipt)).get<Receipt>();
        const auto isUnchanged = [](const Dependency& saved) { return saved.fingerprint == fingerprintOf(saved); };
        return std::ranges::all_of(receipt.dependencies, isUnchanged) ? std::optional(receipt) : std::nullopt;
    } catch (const std::exception&) {
        return std::nullopt;
    }
}

/// The end of a source or a path, as a file's name.
std::string fileNameFor(const std::string& source)
{
    constexpr std::size_t kLongestName = 60;
    std::string name = source.substr(source.size() - std::min(source.size(), kLongestName));
    std::replace_if(name.begin(), name.end(), std::not_fn(isIdCharacter), '-');
    name.erase(0, name.find_first_not_of(".-"));
    return name.empty() ? "model" : name;
}

/// One file that an entry is to hold.
struct CacheOrder {
    CacheArea area;
    std::string label;
    std::string fileName;
    std::string settings; ///< Everything other than files that the content depends on.
    std::vector<Dependency> dependencies;

    std::string prefix() const
    {
        std::string key = settings;
        for (const Dependency& dependency : dependencies)
            key += '\n' + fs::absolute(dependency.path).lexically_normal().string();
        return fmt::format("{:016x}", std::hash<std::string>()(key));
    }
};

/// Returns a valid entry for the order, if any. An invalid one loses its receipt, and is removed once it is unused.
std::optional<CachedFile> findCached(const CacheOrder& order, const std::function<bool(const Receipt&)>& accepts)
{
    for (const fs::path& folder : CacheEntry::find(order.area, order.prefix())) {
        std::error_code ignored;
        const CachedFile cached{folder / order.fileName, fs::exists(folder / CacheEntry::kReceipt, ignored)
                                                             ? CacheEntry::open(folder)
                                                             : nullptr};
        if (!cached.entry)
            continue;
        if (const auto receipt = currentReceipt(folder); receipt && isIntact(cached.path) && accepts(*receipt))
            return cached;
        fs::remove(folder / CacheEntry::kReceipt, ignored);
    }
    return std::nullopt;
}

/// Makes a new entry. `make` writes its file, may add to the receipt, and returns false if the file must not be reused.
CachedFile makeCached(const CacheOrder& order, const std::function<bool(const fs::path&, Receipt&)>& make)
{
    removeFromCache([](const CacheItem& item) { return item.isEntry() && !currentReceipt(item.path); });
    Receipt receipt;
    for (const Dependency& dependency : order.dependencies) // first, so that an edit during make() counts
        receipt.dependencies.push_back(withFingerprint(dependency));

    const CacheEntry::Pointer entry = CacheEntry::create(order.area, order.prefix(), order.label);
    const fs::path path = entry->folder() / order.fileName;
    try {
        if (make(path, receipt)) {
            saveChecksum(path);
            saveText(entry->folder() / CacheEntry::kReceipt, dumpJson(OrderedJson(receipt)));
        }
    } catch (...) {
        entry->discard();
        throw;
    }
    trimCache();
    return {path, entry};
}

std::string checksumOf(const fs::path& path)
{
    std::ifstream file(path, std::ios::binary);
    std::vector<char> piece(std::size_t{1} << 20U);
    uLong checksum = 0;
    std::uint64_t size = 0;
    while (file.read(piece.data(), std::ssize(piece)).gcount() > 0) {
        checksum = ::crc32(checksum, reinterpret_cast<const Bytef*>(piece.data()), static_cast<uInt>(file.gcount()));
        size += static_cast<std::uint64_t>(file.gcount());
    }
    return fmt::format("{:08x} {}", checksum, size);
}

fs::path checksumPath(fs::path file)
{
    return file += ".crc32";
}

} // namespace

CachedFile cachedCapture(const CaptureRequest& request, bool isReusable, const CaptureMaker& make,
                         const Progress& progress)
{
    provide(Part::Engine, progress);   // a capture depends on the engine's Python
    CaptureRequest settings = request; // a file of samples counts as a dependency, however its path is spelled
    for (std::string* path : {&settings.data, &settings.inputs}) {
        if (std::error_code ignored; fs::exists(*path, ignored))
            *path = "a file";
    }
    const CacheOrder order{CacheArea::Captures, request.withRevision(request.source),
                           fileNameFor(request.source) + ".pt2", dumpJson(settings.pythonRequest("capture", {})),
                           dependenciesOf(request)};
    const auto isNewestRevision = [&](const Receipt& receipt) {
        return receipt.hubFile.is_null() || request.pinsCommit() ||
               askPython({{"type", "revision"}, {"hub_file", OrderedJson(receipt.hubFile)}, {"python", request.python}},
                         progress) == true;
    };
    if (const std::optional<CachedFile> found = isReusable ? findCached(order, isNewestRevision) : std::nullopt)
        return *found;
    return makeCached(order, [&](const fs::path& path, Receipt& receipt) {
        const Json answer = make(path);
        if (!isReusable)
            return false;
        if (answer.is_object()) {
            receipt.hubFile = answer.at("hub_file");
            for (const Json& file : answer.at("read_files"))
                receipt.dependencies.push_back(withFingerprint({file}));
        }
        const std::shared_ptr<const Checkpoint> capture = openCheckpoint(path);
        for (const auto& linked : capture->linkedFiles)
            receipt.dependencies.push_back(withFingerprint({linked->path()}));
        return true;
    });
}

CachedFile weightsForPython(const std::string& path, const Progress& progress)
{
    // Python would take a quantised weight's codes for its values.
    const std::shared_ptr<const Checkpoint> stored = openCheckpoint(path);
    const bool isQuantised = hasEncodings(*stored);
    const ModuleTree tree(isQuantised ? std::make_shared<const Checkpoint>(withoutEncodings(*stored)) : stored);
    if (stored->hasGraph || (stored->format->isStateDict && !tree.hasTypes() && !isQuantised))
        return {tree.checkpoint().folder.empty() ? fs::path(path) : tree.checkpoint().folder};

    const fs::path name =
        (tree.checkpoint().folder.empty() ? fs::path(path) : fs::canonical(tree.checkpoint().folder)).filename();
    CacheOrder order{CacheArea::Weights, path, name, {}, dependenciesOf(tree.checkpoint())};
    if (isQuantised && stored->folder.empty()) // it says how to read the codes
        order.dependencies.push_back({stored->file->path().parent_path() / "config.json"});
    if (const std::optional<CachedFile> found = findCached(order, [](const Receipt& /*receipt*/) { return true; }))
        return *found;
    return makeCached(order, [&](const fs::path& copy, Receipt& /*receipt*/) {
        const fs::path stateDict = copy.parent_path() / "weights.pt";
        exportModel(tree, Plan(), stateDict, false, progress);
        fs::rename(stateDict, copy);
        return true;
    });
}

CacheEntry::Pointer codesEntryFor(const fs::path& capture, const std::string& device)
{
    std::vector<Dependency> dependencies = dependenciesOf(*openCheckpoint(capture));
    dependencies.push_back({programPath("halfwise-engine")});
    const CacheOrder order{CacheArea::Weights, "GPTQ's codes for " + capture.stem().string(), "device", device,
                           dependencies};
    if (const std::optional<CachedFile> found = findCached(order, [](const Receipt& /*receipt*/) { return true; }))
        return found->entry;
    const auto start = [&](const fs::path& path, Receipt& /*receipt*/) {
        saveText(path, device);
        return true;
    };
    return makeCached(order, start).entry;
}

void saveChecksum(const fs::path& file)
{
    saveText(checksumPath(file), checksumOf(file));
}

bool isIntact(const fs::path& file)
{
    std::ifstream saved(checksumPath(file));
    std::string checksum;
    return std::getline(saved, checksum) && checksum == checksumOf(file);
}

} // namespace halfwise
