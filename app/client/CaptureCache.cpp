#include "app/client/CaptureCache.h"

#include "app/client/Installation.h"
#include "core/base/Text.h"
#include "core/checkpoint/LinkedEntries.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/plan/Export.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <set>
#include <vector>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

std::string stampLine(const fs::path& file)
{
    const FileStamp stamp = FileStamp::of(file).value_or(FileStamp());
    return fmt::format("{} {} {}\n", file.string(), stamp.size, stamp.modifiedNanoseconds);
}

/// Changes whenever the file, or any file in the folder, does, apart from those with the `ignored` extensions.
std::string fingerprint(const std::string& path, const std::set<fs::path>& ignoredExtensions = {})
{
    std::error_code ignored;
    if (!fs::is_directory(path, ignored))
        return fs::exists(path, ignored) ? stampLine(fs::absolute(path)) : path;
    const fs::recursive_directory_iterator files(fs::absolute(path), fs::directory_options::skip_permission_denied,
                                                 ignored);
    std::string text = fs::absolute(path);
    for (const fs::path& file : std::set<fs::path>(files, {})) {
        if (!fs::is_directory(file, ignored) && !ignoredExtensions.contains(file.extension()))
            text += stampLine(file);
    }
    return text;
}

std::string sourceFingerprint(const std::string& source)
{
    static const std::set<fs::path> reports{".html", ".csv", ".pdf", ".png", ".halfwise"};
    if (const std::size_t end = source.rfind(".py:"); end != std::string::npos)
        return fingerprint(source.substr(0, end + 3));
    // A denoiser's inputs come from the other parts of its pipeline.
    std::error_code ignored;
    const fs::path pipeline = fs::is_directory(source, ignored) ? fs::canonical(source, ignored).parent_path() : "";
    return fingerprint(source, reports) +
           (!pipeline.empty() && fs::exists(pipeline / kPipelineIndex, ignored) ? fingerprint(pipeline, reports) : "");
}

/// Of the bridge, of the engine's PyTorch, and of the packages in the user's own environment.
std::string pythonFingerprint(const std::string& python)
{
    std::string text = fingerprint(programPath("halfwise-python")) + fingerprint(python);
    std::ifstream builtFor(programPath("../share/halfwise/built-for.txt"));
    text.append(std::istreambuf_iterator<char>(builtFor), {});
    std::error_code ignored;
    const fs::path libraries = python.empty() ? "" : fs::path(python).parent_path().parent_path() / "lib";
    for (const fs::path& version : std::set<fs::path>(fs::directory_iterator(libraries, ignored), {})) {
        if (version.filename().string().starts_with("python"))
            text += stampLine(version / "site-packages/torch/version.py");
    }
    return text;
}

/// The lowest number that no other living process has. Its lock is held until this one ends.
int claimSeat()
{
    for (int seat = 0;; ++seat) {
        const int lock =
            ::open((cacheFolder("seats") / std::to_string(seat)).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (lock < 0 || ::flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return seat;
        ::close(lock);
    }
}

void trimWeightCopies()
{
    std::error_code ignored;
    for (const fs::path& folder : std::set<fs::path>(fs::directory_iterator(cacheFolder("weights"), ignored), {})) {
        if (fs::last_write_time(folder, ignored) < fs::file_time_type::clock::now() - std::chrono::hours(24))
            fs::remove_all(folder, ignored);
    }
}

} // namespace

fs::path cachePath(const CaptureRequest& request, bool isPrivate)
{
    constexpr std::size_t kLongestName = 60;
    std::string key = fmt::format("{} {} {} {} {}\n{}\n{}", request.source, request.train, request.trustRemoteCode,
                                  request.weightsSet, request.component, sourceFingerprint(request.source),
                                  pythonFingerprint(request.python));
    for (const std::string& part : {request.data, request.inputs, request.weights})
        key += '\n' + fingerprint(part);
    if (isPrivate) {
        static const int seat = claimSeat();
        key += std::to_string(seat);
    }
    std::string name = request.source.substr(request.source.size() - std::min(request.source.size(), kLongestName));
    std::replace_if(name.begin(), name.end(), std::not_fn(isIdCharacter), '-');
    name.erase(0, name.find_first_not_of(".-"));
    return cacheFolder("captures") / fmt::format("{}-{:016x}.pt2", name, std::hash<std::string>()(key));
}

std::string weightsForPython(const std::string& path, const Progress& progress)
{
    const ModuleTree tree(openCheckpoint(path));
    const FileFormat format = tree.checkpoint().format;
    const bool isTorch = format == FileFormat::Torch || format == FileFormat::LegacyTorch;
    if (format == FileFormat::Safetensors || tree.checkpoint().hasGraph || (isTorch && !tree.hasTypes()))
        return tree.checkpoint().folder.empty() ? path : tree.checkpoint().folder.string();
    const fs::path folder = cacheFolder(fmt::format("weights/{:016x}", std::hash<std::string>()(fingerprint(path))));
    std::error_code ignored;
    fs::last_write_time(folder, fs::file_time_type::clock::now(), ignored);
    const fs::path copy = folder / tree.checkpoint().file->path().filename();
    if (!fs::exists(copy)) {
        trimWeightCopies();
        exportModel(tree, {}, folder / "weights.pt", false, progress);
        fs::rename(folder / "weights.pt", copy);
    }
    return copy;
}

bool reuseCapture(const std::filesystem::path& capture)
{
    if (!linksHold(capture))
        return false;
    // The time of access alone, since a new time of change would tell an engine that has it open that it has changed.
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::utimensat(AT_FDCWD, capture.c_str(), times.data(), 0);
    return true;
}

void removeSupplements(const std::filesystem::path& capture)
{
    std::error_code ignored;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(capture.parent_path(), ignored)) {
        if (file.extension() == ".traces" && file.stem().stem() == capture.stem())
            std::filesystem::remove(file, ignored);
    }
}

void trimCaptures(const std::filesystem::path& folder)
{
    constexpr std::int64_t kMostBytes = 10'000'000'000;
    constexpr std::time_t kDay = std::time_t{24} * 60 * 60;
    struct Use {
        std::time_t time;
        std::int64_t bytes;
        std::filesystem::path capture;
    };

    std::vector<Use> uses;
    std::error_code ignored;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, ignored)) {
        if (struct stat status = {}; file.extension() == ".pt2" && ::stat(file.c_str(), &status) == 0)
            uses.push_back({std::max(status.st_atime, status.st_mtime), status.st_size, file});
    }
    std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.time > b.time; });
    std::int64_t total = 0;
    for (const Use& use : uses) {
        total += use.bytes;
        if (total > kMostBytes && std::time(nullptr) - use.time > kDay) {
            std::filesystem::remove(use.capture, ignored);
            removeSupplements(use.capture);
        }
    }
}

} // namespace halfwise
