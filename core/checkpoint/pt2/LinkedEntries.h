#pragma once

#include "core/checkpoint/zip/ZipArchive.h"

#include <unordered_map>

namespace halfwise {

/// The zip entries of a capture whose bytes stay in the original checkpoint's files. See docs/formats.md.
class LinkedEntries
{
public:
    /// Opens the files that a capture links to, and throws if one has moved or changed. `zip` is the archive's root
    /// folder.
    explicit LinkedEntries(const ZipArchive& zip);

    static bool existIn(const ZipArchive& zip);

    /// Returns the bytes of a capture's zip entry that lie in another file, or null if the capture holds them itself.
    const SharedBytes* find(const std::string& entry) const;
    const std::vector<std::shared_ptr<const MappedFile>>& files() const { return m_files; }

private:
    std::vector<std::shared_ptr<const MappedFile>> m_files;
    std::unordered_map<std::string, SharedBytes> m_entries;
};

} // namespace halfwise
