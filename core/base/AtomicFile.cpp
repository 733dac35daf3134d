#include "core/base/AtomicFile.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <random>
#include <vector>

namespace halfwise {
namespace {

/// The disk starts on each stretch of this size while the next is being made, which leaves little for the last flush.
constexpr std::uint64_t kStretchBytes = std::uint64_t{16} << 20U;

constexpr const char* kAccessList = "system.posix_acl_access";

} // namespace

AtomicFile::AtomicFile(const std::filesystem::path& destination, const std::filesystem::path& nearby)
    : m_destination(destination)
{
    std::signal(SIGXFSZ, SIG_IGN); // a limit on file sizes then fails a write, where it would end the program
    struct stat previous = {};
    const bool replaces = ::stat(destination.c_str(), &previous) == 0;
    if (replaces && !S_ISREG(previous.st_mode))
        throw badInput("{} is not a regular file. Name a file to write.", destination.string());
    throwIfWriteProtected(destination);

    const mode_t mode = replaces ? 0600 : 0666;
    const std::filesystem::path folder = (nearby.empty() ? destination.parent_path() : nearby) / ".";
    m_temporary = folder / fmt::format(".halfwise-{:08x}.part", std::random_device()());
    if (::access("/proc/self/fd", X_OK) == 0) // the only way to give it a name later
        m_descriptor = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    if (m_descriptor < 0) {
        m_descriptor = ::open(m_temporary.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        m_hasTemporaryName = true;
    }
    if (m_descriptor < 0 && errno == ENOENT)
        throw badInput("{} cannot be written: its folder does not exist.", destination.string());
    if (m_descriptor < 0 && (errno == ENOSPC || errno == EDQUOT))
        fail(errno);
    if (m_descriptor < 0)
        throw badInput("{} cannot be written: {}. Choose another folder.", destination.string(), std::strerror(errno));
    takePermissionsOf(destination);
}

void AtomicFile::takePermissionsOf(const std::filesystem::path& other) const
{
    struct stat status = {};
    if (::stat(other.c_str(), &status) != 0)
        return;
    const bool keepsGroup = ::fchown(m_descriptor, status.st_uid, status.st_gid) == 0 ||
                            ::fchown(m_descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
    std::vector<char> list(std::size_t{64} << 10U); // the most that an attribute can hold
    if (const ssize_t size = ::getxattr(other.c_str(), kAccessList, list.data(), list.size()); size > 0)
        ::fsetxattr(m_descriptor, kAccessList, list.data(), static_cast<std::size_t>(size), 0);
    else
        ::fremovexattr(m_descriptor, kAccessList); // one that came from the folder
    // What one group was allowed must not pass to another.
    ::fchmod(m_descriptor, status.st_mode & (keepsGroup ? 0777 : 0707));
}

void AtomicFile::makePrivate() const
{
    ::fremovexattr(m_descriptor, kAccessList);
    ::fchmod(m_descriptor, 0600);
}

AtomicFile::~AtomicFile()
{
    ::close(m_descriptor);
    if (m_hasTemporaryName)
        ::unlink(m_temporary.c_str());
}

std::filesystem::path AtomicFile::scratchName()
{
    const char* chosen = std::getenv("TMPDIR");
    // Unlike /tmp, this one is on a disk everywhere.
    return std::filesystem::path(chosen && *chosen != '\0' ? chosen : "/var/tmp") / "halfwise-scratch";
}

void AtomicFile::expect(std::uint64_t bytes) const
{
    struct statvfs disk = {};
    if (::fstatvfs(m_descriptor, &disk) != 0 || disk.f_blocks == 0) // some network file systems do not tell
        return;
    if (const std::uint64_t room = (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize; room < bytes)
        throw systemFailure("{} needs {}, and its disk has {} of space left. Nothing was overwritten. Free some space, "
                            "or choose another disk.",
                            m_destination.string(), formatBytes(bytes), formatBytes(room));
}

void AtomicFile::writeAt(std::uint64_t position, Bytes bytes)
{
    while (!bytes.empty()) {
        const ssize_t written = ::pwrite(m_descriptor, bytes.data(), bytes.size(), static_cast<off_t>(position));
        if (written < 0 && errno != EINTR)
            fail(errno);
        const auto length = static_cast<std::size_t>(std::max<ssize_t>(written, 0));
        bytes = bytes.subspan(length);
        position += length;
    }
    m_size = std::max(m_size, position);
    if (const std::uint64_t whole = m_size / kStretchBytes * kStretchBytes; whole > m_sentToDisk) {
        ::sync_file_range(m_descriptor, static_cast<off_t>(m_sentToDisk), static_cast<off_t>(whole - m_sentToDisk),
                          SYNC_FILE_RANGE_WRITE);
        m_sentToDisk = whole;
    }
}

void AtomicFile::readAt(std::uint64_t position, std::span<std::byte> bytes) const
{
    for (ssize_t got = 1; got != 0 && !bytes.empty();) {
        got = ::pread(m_descriptor, bytes.data(), bytes.size(), static_cast<off_t>(position));
        if (got < 0 && errno != EINTR)
            fail(errno);
        const auto length = static_cast<std::size_t>(std::max<ssize_t>(got, 0));
        bytes = bytes.subspan(length);
        position += length;
    }
    std::fill(bytes.begin(), bytes.end(), std::byte{0});
}

void AtomicFile::resize(std::uint64_t bytes)
{
    if (::ftruncate(m_descriptor, static_cast<off_t>(bytes)) != 0)
        fail(errno);
    m_size = bytes;
}

SharedBytes AtomicFile::map() const
{
    const auto file = std::make_shared<const MappedFile>(m_hasTemporaryName ? m_temporary.string() : descriptorPath());
    return {file->bytes(), file};
}

void AtomicFile::flush()
{
    if (::fsync(m_descriptor) != 0)
        fail(errno);
}

void AtomicFile::commit()
{
    flush();
    // A link cannot replace a file, so it takes the hidden name for a moment.
    if (!m_hasTemporaryName &&
        ::linkat(AT_FDCWD, descriptorPath().c_str(), AT_FDCWD, m_temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
        fail(errno);
    m_hasTemporaryName = true;
    if (::rename(m_temporary.c_str(), m_destination.c_str()) != 0)
        fail(errno);
    m_hasTemporaryName = false;

    // The new name is durable only once its folder is.
    const int folder = ::open((m_destination.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        ::fsync(folder);
        ::close(folder);
    }
}

std::string AtomicFile::descriptorPath() const
{
    std::error_code ignored; // /proc may number processes otherwise than this one's namespace does
    return fmt::format("/proc/{}/fd/{}", std::filesystem::read_symlink("/proc/self", ignored).string(), m_descriptor);
}

void AtomicFile::fail(int cause) const
{
    const bool isFull = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    throw systemFailure("Writing {} failed: {}. Nothing was overwritten.{}", m_destination.string(),
                        std::strerror(cause), isFull ? " Free some space, or choose another disk." : "");
}

void throwIfWriteProtected(const std::filesystem::path& path)
{
    struct stat status = {};
    if (::stat(path.c_str(), &status) == 0 && ((status.st_mode & 0222) == 0 || ::access(path.c_str(), W_OK) != 0))
        throw badInput("{} is write-protected. Choose another name, or make it writable.", path.string());
}

void saveText(const std::filesystem::path& path, std::string_view text)
{
    AtomicFile file(path);
    file.write(text);
    file.commit();
}

} // namespace halfwise
