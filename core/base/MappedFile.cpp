#include "core/base/MappedFile.h"

#include "core/base/Error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace halfwise {
namespace {

FileStamp stampOf(const struct stat& status)
{
    return {status.st_ino, static_cast<std::uint64_t>(status.st_size),
            status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

/// Opens a file, and raises the limit on open files if need be: every shard of a model stays open.
int openAmongMany(const std::filesystem::path& path)
{
    static const bool raised = [] {
        constexpr rlim_t kWanted = 16384;
        rlimit files = {};
        ::getrlimit(RLIMIT_NOFILE, &files);
        files.rlim_cur = std::max(files.rlim_cur, std::min(files.rlim_max, kWanted));
        return ::setrlimit(RLIMIT_NOFILE, &files) == 0;
    }();
    static_cast<void>(raised);
    return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

} // namespace

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path)
{
    struct stat status = {};
    if (::stat(path.c_str(), &status) != 0)
        return std::nullopt;
    return stampOf(status);
}

MappedFile::MappedFile(const std::filesystem::path& path) : m_path(path), m_descriptor(openAmongMany(path))
{
    const bool isMissing = m_descriptor < 0 && errno == ENOENT;
    if (std::error_code ignored; isMissing && std::filesystem::is_symlink(path, ignored))
        throw badInput("{} is a link to {}, which does not exist. Download it again, or copy the folder with 'cp -L'.",
                       path.string(), std::filesystem::read_symlink(path, ignored).string());
    if (isMissing)
        throw badInput("{} does not exist. Check the path.", path.string());
    if (m_descriptor < 0)
        throw badInput("{} cannot be opened: {}.", path.string(), std::strerror(errno));

    struct stat status = {};
    if (::fstat(m_descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        ::close(m_descriptor);
        throw badInput("{} is {}. Name a file.", path.string(),
                       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    }
    m_stamp = stampOf(status);
    if (m_stamp.size == 0)
        return;
    m_address = ::mmap(nullptr, m_stamp.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, m_descriptor, 0);
    if (m_address == MAP_FAILED) {
        const int cause = errno;
        ::close(m_descriptor);
        throw systemFailure("{} cannot be mapped into memory: {}.", path.string(), std::strerror(cause));
    }
    m_guard.emplace(bytes());
}

MappedFile::~MappedFile()
{
    m_guard.reset();
    if (m_address)
        ::munmap(m_address, m_stamp.size);
    ::close(m_descriptor);
}

void MappedFile::throwIfChanged() const
{
    struct stat status = {};
    if (::fstat(m_descriptor, &status) != 0 || stampOf(status) != m_stamp)
        throw badInput("{} has changed since it was opened. Open it again.", m_path.string());
    if (m_guard && m_guard->lostPages())
        throw systemFailure("A part of {} could not be read. Check its disk, and open it again.", m_path.string());
}

} // namespace halfwise
