#pragma once

#include "core/base/Mappings.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace halfwise {

using Bytes = std::span<const std::byte>;

inline std::string_view asText(Bytes bytes)
{
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline Bytes asBytes(std::string_view text)
{
    return std::as_bytes(std::span(text));
}

/// A range of bytes, with the object that keeps the range valid.
struct SharedBytes {
    Bytes bytes;
    std::shared_ptr<const void> owner;
};

/// A file's inode, size and modification time, which tell one version of the file from the next without reading it.
struct FileStamp {
    std::uint64_t inode = 0;
    std::uint64_t size = 0;
    std::int64_t modifiedNanoseconds = 0;

    static std::optional<FileStamp> of(const std::filesystem::path& path);
    bool operator==(const FileStamp&) const = default;
};

/// A whole file, mapped into memory. Pages are copied on write, so no write reaches the file. If the file shrinks, the
/// missing part reads as zeros: call `throwIfChanged` before trusting what was read.
class MappedFile
{
public:
    explicit MappedFile(const std::filesystem::path& path);
    ~MappedFile();
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;

    Bytes bytes() const { return {static_cast<const std::byte*>(m_address), m_stamp.size}; }
    const std::filesystem::path& path() const { return m_path; }
    const FileStamp& stamp() const { return m_stamp; }

    /// Throws if another program has written to the mapped file. Replacing the file by a rename does no harm.
    void throwIfChanged() const;

private:
    std::filesystem::path m_path;
    FileStamp m_stamp;
    int m_descriptor = -1;
    void* m_address = nullptr;
    std::optional<MappingGuard> m_guard;
};

} // namespace halfwise
