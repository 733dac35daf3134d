#include "app/sources/Cache.h"

#include "core/base/ByteSize.h"
#include "core/base/Error.h"
#include "core/base/Text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <fstream>
#include <numeric>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = "lock"; // holds the entry's label; app/python/halfwise/io/cache.py makes one too
constexpr std::array<const char*, 4> kAreaFolders{"captures", "weights", "scratch", "data"};
constexpr std::uint64_t kDefaultCacheBytes = 10'000'000'000;
constexpr std::chrono::hours kAbandonedAfter{1};
constexpr std::chrono::days kUnusedAfter{30};

/// Returns the cache's folder, after closing it to other users.
fs::path cacheRoot()
{
    const char* cache = std::getenv("XDG_CACHE_HOME");
    const char* home = std::getenv("HOME");
    const fs::path caches = cache && *cache != '\0' ? cache
                            : home                  ? fs::path(home) / ".cache"
                                                    : fs::temp_directory_path();
    fs::path root = fs::absolute(caches) / "halfwise";
    std::error_code ignored;
    fs::permissions(root, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove, ignored);
    return root;
}

fs::path areaFolder(CacheArea area)
{
    return cacheRoot() / kAreaFolders.at(static_cast<std::size_t>(area));
}

std::uint64_t cacheLimit()
{
    const char* typed = std::getenv("HALFWISE_CACHE_SIZE");
    if (!typed || *typed == '\0')
        return kDefaultCacheBytes;
    if (const std::optional<std::uint64_t> bytes = parseByteSize(typed))
        return *bytes;
    throw badInput("HALFWISE_CACHE_SIZE is '{}', which is no size. Set it to one such as 20GB.", typed);
}

/// Opens an entry's lock file for writing, which NFS needs for an exclusive lock. Returns -1 if there is none.
int openLockFile(const fs::path& folder, int flags = 0)
{
    return ::open((folder / kLockFile).c_str(), O_RDWR | O_CLOEXEC | flags, S_IRUSR | S_IWUSR);
}

/// Locks an entry, waiting for any process that is removing it. Returns false, and closes the file, if it is gone.
bool holdShared(int lock)
{
    while (::flock(lock, LOCK_SH) != 0 && errno == EINTR) {
    }
    if (struct stat status = {}; ::fstat(lock, &status) == 0 && status.st_nlink > 0) {
        ::futimens(lock, nullptr);
        return true;
    }
    ::close(lock);
    return false;
}

/// Runs `action` while no process can open the item. Returns false if one holds it.
bool whileUnused(const CacheItem& item, const std::function<void()>& action)
{
    const int lock = openLockFile(item.path);
    // On a file system without locks, whatever was used within a day may be open.
    const bool isFree =
        lock < 0 || ::flock(lock, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && item.idle > std::chrono::days(1));
    if (isFree)
        action();
    if (lock >= 0)
        ::close(lock);
    return isFree;
}

bool removeUnlessInUse(const CacheItem& item)
{
    std::error_code failure;
    return whileUnused(item, [&] { fs::remove_all(item.path, failure); }) && !failure;
}

/// Other processes add and remove files meanwhile, so a failure only ends the list.
std::vector<fs::path> childrenOf(const fs::path& folder)
{
    std::vector<fs::path> children;
    std::error_code failure;
    for (fs::directory_iterator child(folder, failure); !failure && child != end(child); child.increment(failure))
        children.push_back(child->path());
    return children;
}

/// Adds the file, or all files in the folder, to the item's size and time.
void measureInto(CacheItem& item, const fs::path& path)
{
    struct stat status = {};
    if (::lstat(path.c_str(), &status) != 0)
        return;
    item.idle = std::min(item.idle, std::chrono::seconds(std::time(nullptr) - status.st_mtime));
    if (!S_ISDIR(status.st_mode)) {
        item.bytes += static_cast<std::uint64_t>(status.st_size);
        return;
    }
    for (const fs::path& child : childrenOf(path))
        measureInto(item, child);
}

} // namespace

CacheEntry::Pointer CacheEntry::create(CacheArea area, const std::string& prefix, const std::string& label)
{
    cacheLimit(); // throws for a mistyped cache limit before any work begins
    const auto failure = [&](const std::string& cause) {
        return systemFailure("The cache folder {} cannot be written: {}. Free some space, or set XDG_CACHE_HOME to a "
                             "folder that you may write to.",
                             cacheRoot().string(), cause);
    };
    while (true) { // another process may clear the cache before the lock is taken
        if (std::error_code error; fs::create_directories(areaFolder(area), error), error)
            throw failure(error.message());
        std::string folder = areaFolder(area) / (prefix + "-XXXXXX");
        if (!::mkdtemp(folder.data()))
            throw failure(std::strerror(errno));
        const int lock = openLockFile(folder, O_CREAT);
        if (const int cause = errno; lock < 0 && cause != ENOENT) {
            ::rmdir(folder.c_str());
            throw failure(std::strerror(cause));
        }
        if (lock < 0 || !holdShared(lock))
            continue;
        Pointer entry(new CacheEntry(folder, lock));
        std::signal(SIGXFSZ, SIG_IGN); // a limit on file sizes then fails the write, where it would end the program
        if (::write(lock, label.data(), label.size()) < 0) {
            const int cause = errno;
            entry->discard();
            throw failure(std::strerror(cause));
        }
        return entry;
    }
}

CacheEntry::Pointer CacheEntry::open(const fs::path& folder)
{
    const int lock = openLockFile(folder);
    return lock >= 0 && holdShared(lock) ? Pointer(new CacheEntry(folder, lock)) : nullptr;
}

CacheEntry::Pointer CacheEntry::containing(const fs::path& file)
{
    return file.parent_path().parent_path().parent_path() == cacheRoot() ? open(file.parent_path()) : nullptr;
}

std::vector<fs::path> CacheEntry::find(CacheArea area, const std::string& prefix)
{
    std::vector<fs::path> folders = childrenOf(areaFolder(area));
    std::erase_if(folders,
                  [&](const fs::path& folder) { return !folder.filename().string().starts_with(prefix + '-'); });
    return folders;
}

CacheEntry::~CacheEntry()
{
    ::futimens(m_lock, nullptr);
    ::close(m_lock);
    try {
        trimCache();
    } catch (const std::exception&) { // a mistyped limit, which the next new entry reports
    }
}

void CacheEntry::discard() const
{
    std::error_code ignored;
    fs::remove_all(m_folder, ignored);
}

bool CacheItem::isEntry() const
{
    std::error_code ignored;
    return fs::exists(path / kLockFile, ignored);
}

bool CacheItem::isInUse() const
{
    return !whileUnused(*this, [] {});
}

std::string CacheItem::label() const
{
    std::ifstream lock(path / kLockFile);
    std::string text;
    std::getline(lock, text);
    return text.empty() ? path.filename().string() : text;
}

std::string_view CacheItem::kind() const
{
    return area == CacheArea::Captures ? "capture" : kAreaFolders.at(static_cast<std::size_t>(area));
}

std::string CacheItem::lastUse() const
{
    const auto minutes = static_cast<std::uint64_t>(std::max<std::int64_t>(idle.count(), 0)) / 60;
    const std::uint64_t hours = minutes / 60;
    return isInUse()      ? "in use"
           : hours >= 24  ? formatCount(hours / 24, "day", "days") + " ago"
           : hours >= 1   ? formatCount(hours, "hour", "hours") + " ago"
           : minutes >= 1 ? formatCount(minutes, "minute", "minutes") + " ago"
                          : "just now";
}

std::uint64_t CacheContents::bytes() const
{
    return std::transform_reduce(items.begin(), items.end(), std::uint64_t{0}, std::plus(),
                                 std::mem_fn(&CacheItem::bytes));
}

std::string CacheContents::summary() const
{
    return fmt::format("The cache in {} holds {}, and its limit is {}.", folder.string(),
                       items.empty() ? "nothing" : formatBytes(bytes()), formatBytes(limit));
}

CacheContents readCache()
{
    CacheContents contents{cacheRoot(), cacheLimit()};
    for (const CacheArea area : {CacheArea::Captures, CacheArea::Weights, CacheArea::Scratch, CacheArea::Data}) {
        for (const fs::path& path : childrenOf(areaFolder(area))) {
            CacheItem item{path, area, 0, std::chrono::seconds::max()};
            measureInto(item, path);
            if (item.idle != std::chrono::seconds::max())
                contents.items.push_back(item);
        }
    }
    std::ranges::stable_sort(contents.items, {}, &CacheItem::idle);
    return contents;
}

std::uint64_t removeFromCache(const std::function<bool(const CacheItem&)>& isChosen)
{
    std::uint64_t freed = 0;
    for (const CacheItem& item : readCache().items) {
        if (isChosen(item) && removeUnlessInUse(item))
            freed += item.bytes;
    }
    return freed;
}

std::uint64_t clearCache()
{
    return removeFromCache([](const CacheItem& /*item*/) { return true; });
}

void trimCache()
{
    CacheContents contents = readCache();
    std::erase_if(contents.items, [](const CacheItem& item) {
        std::error_code ignored;
        const bool isAbandoned = item.idle > kAbandonedAfter &&
                                 (item.idle > kUnusedAfter || !fs::exists(item.path / CacheEntry::kReceipt, ignored));
        return isAbandoned && removeUnlessInUse(item);
    });
    // An item that exceeds the limit by itself has to go anyway, so it displaces no other.
    std::erase_if(contents.items, [&](const CacheItem& item) {
        if (item.bytes > contents.limit)
            removeUnlessInUse(item);
        return item.bytes > contents.limit;
    });
    std::uint64_t total = contents.bytes();
    for (auto item = contents.items.rbegin(); item != contents.items.rend() && total > contents.limit; ++item) {
        if (removeUnlessInUse(*item))
            total -= item->bytes;
    }
}

} // namespace halfwise
