#pragma once

#include "core/checkpoint/ZipArchive.h"

#include <unordered_map>

namespace halfwise {

/// The entries of a capture whose bytes stay in a checkpoint's files. See docs/formats.md.
class LinkedEntries
{
public:
    /// `zip` has entered its root folder. Throws if one of the files has moved or changed since the capture.
    explicit LinkedEntries(const ZipArchive& zip);

    static bool existIn(const ZipArchive& zip);

    /// Null for an entry that the archive holds itself.
    const SharedBytes* find(const std::string& entry) const;
    const std::vector<std::shared_ptr<const MappedFile>>& files() const { return m_files; }

private:
    std::vector<std::shared_ptr<const MappedFile>> m_files;
    std::unordered_map<std::string, SharedBytes> m_entries;
};

/// Whether the file is an archive, and all files that it links to are as it left them.
bool linksHold(const std::filesystem::path& capture);

} // namespace halfwise
