#pragma once

#include "app/sources/Cache.h"

namespace halfwise {

/// A temporary path in the cache, through which one child process hands a file to another. The destructor removes it.
class ScratchFile
{
public:
    explicit ScratchFile(const std::string& name = "tensors.safetensors");
    ~ScratchFile();
    ScratchFile(const ScratchFile&) = delete;
    ScratchFile& operator=(const ScratchFile&) = delete;

    const std::filesystem::path& path() const { return m_path; }

private:
    CacheEntry::Pointer m_entry;
    std::filesystem::path m_path;
};

} // namespace halfwise
