#pragma once

#include "core/base/MappedFile.h"

#include <filesystem>
#include <string_view>

namespace halfwise {

/// A file that is written whole or not at all: its destination holds either the old content or all of the new. The file
/// has no name until `commit`, so not even a kill leaves it behind. A file system that cannot do that gets a hidden
/// temporary name.
class AtomicFile
{
public:
    /// Creates the file in the folder `nearby`, which must be on the destination's file system, or by default in the
    /// destination's folder. The file takes the permissions of one that it replaces. Throws if that one is
    /// write-protected.
    explicit AtomicFile(const std::filesystem::path& destination, const std::filesystem::path& nearby = {});
    /// Removes the file unless it was committed.
    ~AtomicFile();
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;

    /// Returns a destination for a scratch file, which holds data too large for memory and is never committed.
    static std::filesystem::path scratchName();

    const std::filesystem::path& destination() const { return m_destination; }
    std::uint64_t size() const { return m_size; }
    /// Throws if the disk has no room for this many bytes, so that a long write fails before it starts.
    void expect(std::uint64_t bytes) const;

    /// Gives this file the mode, the owner and the access list of the file `other`, if that exists.
    void takePermissionsOf(const std::filesystem::path& other) const;

    /// Lets nobody but the owner read or write the file.
    void makePrivate() const;

    /// Appends bytes to the file.
    void write(Bytes bytes) { writeAt(m_size, bytes); }
    void write(std::string_view text) { write(asBytes(text)); }
    void writeAt(std::uint64_t position, Bytes bytes);
    /// Reads bytes back from the file. A range that was never written reads as zeros.
    void readAt(std::uint64_t position, std::span<std::byte> bytes) const;
    void resize(std::uint64_t bytes);
    /// Maps the file's content so far into memory. The mapping may outlive this object.
    SharedBytes map() const;

    /// Waits until the file's content is on the disk. After a flush, `commit` is quick and needs no more space.
    void flush();
    /// Flushes the file and renames it to its destination.
    void commit();
    /// Returns a path by which any process of this user can open the file while it has no name.
    std::string descriptorPath() const;

private:
    [[noreturn]] void fail(int cause) const;

    std::filesystem::path m_destination;
    std::filesystem::path m_temporary;
    int m_descriptor = -1;
    bool m_hasTemporaryName = false;
    std::uint64_t m_size = 0;
    std::uint64_t m_sentToDisk = 0;
};

/// Throws if the file or folder exists and its mode forbids writing. A rename ignores that mode, and so does root.
void throwIfWriteProtected(const std::filesystem::path& path);

/// Writes a text to a file through an `AtomicFile`.
void saveText(const std::filesystem::path& path, std::string_view text);

} // namespace halfwise
