#pragma once

#include "app/client/Cache.h"

namespace halfwise {

/// A name in the cache under which one helper process hands a file to another. The file goes with this object.
class ScratchFile
{
public:
    ScratchFile();
    ~ScratchFile();
    ScratchFile(const ScratchFile&) = delete;
    ScratchFile& operator=(const ScratchFile&) = delete;

    const std::filesystem::path& path() const { return m_path; }

private:
    CacheEntry::Pointer m_entry;
    std::filesystem::path m_path;
};

} // namespace halfwise
