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

enum class CacheArea { Captures, Weights, Scratch };

/// A folder in the cache, which no process removes while this object lives. It holds a shared lock on the folder's
/// file "lock", so a kill releases it too.
class CacheEntry
{
public:
    using Pointer = std::shared_ptr<const CacheEntry>;

    /// An entry with no such file cannot be used again, and goes soon after its release.
    static constexpr const char* kReceipt = "receipt.json";

    /// A new folder whose name starts with `prefix`. Listings show it as `label`.
    static Pointer create(CacheArea area, const std::string& prefix, const std::string& label);
    /// Null if the entry has gone.
    static Pointer open(const std::filesystem::path& folder);
    /// Null for a file outside the cache.
    static Pointer containing(const std::filesystem::path& file);
    /// The folders of the entries that were created with this prefix.
    static std::vector<std::filesystem::path> find(CacheArea area, const std::string& prefix);

    /// Counts as the entry's last use, and trims the cache.
    ~CacheEntry();
    CacheEntry(const CacheEntry&) = delete;
    CacheEntry& operator=(const CacheEntry&) = delete;

    const std::filesystem::path& folder() const { return m_folder; }
    /// Removes the folder at once. Only for an entry that no other process can have opened.
    void discard() const;

private:
    CacheEntry(std::filesystem::path folder, int lock) : m_folder(std::move(folder)), m_lock(lock) {}

    std::filesystem::path m_folder;
    int m_lock;
};

/// An entry, or a stray file among the entries.
struct CacheItem {
    std::filesystem::path path;
    CacheArea area;
    std::uint64_t bytes = 0;
    std::chrono::seconds idle{}; ///< since its last use

    /// Whether it is a `CacheEntry`'s folder.
    bool isEntry() const;
    /// Whether a living process holds it, this one included.
    bool isInUse() const;
    std::string label() const;
    /// "capture", "weights" or "scratch".
    std::string_view kind() const;
    /// "in use", or such as "3 hours ago".
    std::string lastUse() const;
};

struct CacheContents {
    std::filesystem::path folder;
    std::uint64_t limit = 0;      ///< HALFWISE_CACHE_SIZE, or 10 GB
    std::vector<CacheItem> items; ///< the last used first

    std::uint64_t bytes() const;
    /// The size, the limit and the folder.
    std::string summary() const;
};

CacheContents readCache();

/// Removes the chosen items, apart from those in use. Returns the bytes that this freed.
std::uint64_t removeFromCache(const std::function<bool(const CacheItem&)>& isChosen);
std::uint64_t clearCache();
/// Removes what was abandoned, and then the items that were used longest ago until the limit holds.
void trimCache();

} // namespace halfwise
