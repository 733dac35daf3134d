#pragma once

// The user's cache: its entries, who holds them, and its size limit. PyTorch and the other packages that the set-up
// installs into the same folder are no part of it.

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace halfwise {

enum class CacheArea { Captures, Weights, Scratch, Data };

/// A folder in the cache, which no process removes while this object lives. It holds a shared lock on the folder's
/// file "lock", so a kill releases it too.
class CacheEntry
{
public:
    using Pointer = std::shared_ptr<const CacheEntry>;

    /// The name of the file that says what a cache entry was made from. Entries without it are removed, not reused.
    static constexpr const char* kReceipt = "receipt.json";

    /// Creates a cache entry whose folder's name starts with `prefix`. Listings of the cache show it as `label`.
    static Pointer create(CacheArea area, const std::string& prefix, const std::string& label);
    /// Opens a cache entry and locks it against removal. Returns null if it has already been removed.
    static Pointer open(const std::filesystem::path& folder);
    /// Opens and locks the cache entry that contains the file. Returns null for a file outside the cache.
    static Pointer containing(const std::filesystem::path& file);
    /// Returns the folders of the cache entries that were created with this prefix.
    static std::vector<std::filesystem::path> find(CacheArea area, const std::string& prefix);

    /// Releases the entry, records this moment as its last use, and trims the cache.
    ~CacheEntry();
    CacheEntry(const CacheEntry&) = delete;
    CacheEntry& operator=(const CacheEntry&) = delete;

    const std::filesystem::path& folder() const { return m_folder; }
    /// Removes the entry's folder at once. Call it only for an entry that no other process can have opened.
    void discard() const;

private:
    CacheEntry(std::filesystem::path folder, int lock) : m_folder(std::move(folder)), m_lock(lock) {}

    std::filesystem::path m_folder;
    int m_lock;
};

/// One line in a listing of the cache: an entry, or a stray file among the entries.
struct CacheItem {
    std::filesystem::path path;
    CacheArea area;
    std::uint64_t bytes = 0;
    std::chrono::seconds idle{}; ///< The time since this cache item was last used.

    /// Returns true if the item is a `CacheEntry`'s folder.
    bool isEntry() const;
    /// Returns true if a running process, this one included, has this cache item locked.
    bool isInUse() const;
    std::string label() const;
    /// Returns the name of the item's cache area: "capture", "weights", "scratch" or "data".
    std::string_view kind() const;
    /// Returns when the cache item was last used, as text: "in use", or a phrase such as "3 hours ago".
    std::string lastUse() const;
};

struct CacheContents {
    std::filesystem::path folder;
    std::uint64_t limit = 0;      ///< The cache's size limit in bytes: HALFWISE_CACHE_SIZE, or 10 GB.
    std::vector<CacheItem> items; ///< The cache's items, with the most recently used first.

    std::uint64_t bytes() const;
    /// Returns a sentence with the cache's folder, size and limit.
    std::string summary() const;
};

CacheContents readCache();

/// Removes the chosen items, apart from those in use. Returns the bytes that this freed.
std::uint64_t removeFromCache(const std::function<bool(const CacheItem&)>& isChosen);
std::uint64_t clearCache();
/// Removes abandoned items from the cache, and then the least recently used ones until it is within its limit.
void trimCache();

} // namespace halfwise
