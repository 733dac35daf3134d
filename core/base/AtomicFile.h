#pragma once

#include "core/base/MappedFile.h"

#include <filesystem>
#include <string_view>

namespace halfwise {

/// The destination holds either its old content or all of the new. Until then the file has no name, so that not even
/// a kill leaves it behind; on a file system that cannot do that, it has a hidden one.
class AtomicFile
{
public:
    /// It is staged in `nearby`, which must be on the same file system, or else in the destination's folder. It takes
    /// the permissions of a file that it replaces, and refuses one that is write-protected.
    explicit AtomicFile(const std::filesystem::path& destination, const std::filesystem::path& nearby = {});
    /// Removes the file unless it was committed.
    ~AtomicFile();
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;

    /// For bytes too many to hold in memory, which are never committed.
    static std::filesystem::path scratchName();

    const std::filesystem::path& destination() const { return m_destination; }
    std::uint64_t size() const { return m_size; }
    /// Throws at once if the disk has no room for so many bytes.
    void expect(std::uint64_t bytes) const;

    /// Gives it the mode, the owner and the access list of that file, if there is one.
    void takePermissionsOf(const std::filesystem::path& other) const;

    /// Appends.
    void write(Bytes bytes) { writeAt(m_size, bytes); }
    void write(std::string_view text) { write(asBytes(text)); }
    void writeAt(std::uint64_t position, Bytes bytes);
    /// What was never written reads as zeros.
    void readAt(std::uint64_t position, std::span<std::byte> bytes) const;
    void resize(std::uint64_t bytes);
    /// What was written so far. It outlives this object.
    SharedBytes map() const;

    /// Waits for the disk. After that, a commit is quick and needs no more room.
    void flush();
    /// Flushes, then takes the destination's name.
    void commit();

private:
    std::string descriptorPath() const;
    [[noreturn]] void fail(int cause) const;

    std::filesystem::path m_destination;
    std::filesystem::path m_temporary;
    int m_descriptor = -1;
    bool m_hasTemporaryName = false;
    std::uint64_t m_size = 0;
    std::uint64_t m_sentToDisk = 0;
};

/// Throws if the file or the folder exists and its mode forbids writing. A rename would not ask, nor would root.
void throwIfWriteProtected(const std::filesystem::path& path);

/// A whole file at once, in that way.
void saveText(const std::filesystem::path& path, std::string_view text);

} // namespace halfwise
