#include "core/checkpoint/zip/ZipArchive.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/Limits.h"

#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace halfwise {

/// libzip does not tell where an entry's data lies, so it reads through this source, which notes where it looked.
struct ZipArchive::Source {
    SharedBytes content;
    std::uint64_t position = 0;
    std::uint64_t lastRead = 0;
    zip_error_t error = {};
    zip* archive = nullptr;
    std::mutex mutex;                        ///< around every use of libzip once the archive is open
    std::vector<std::atomic<bool>> isIntact; ///< by index: the entry has been found to fit its checksum

    ~Source() { zip_discard(archive); }
};

namespace {

constexpr std::size_t kEndRecordBytes = 22;

/// Returns whether the bytes end with a zip directory. libzip cannot tell a truncated file from a damaged one: it may
/// find the end of an archive that lies inside it.
bool endsWithDirectory(Bytes content)
{
    return content.size() >= kEndRecordBytes && asText(content.last(kEndRecordBytes)).starts_with("PK\x05\x06");
}

/// Whether the last directory is that of a shorter archive, as where torch.save has written to one file several times.
/// libzip would open one of the archives, and pass over the rest.
bool holdsSeveralArchives(Bytes content)
{
    constexpr std::uint64_t kSeeZip64Record = 0xFFFFFFFF;
    constexpr std::uint64_t kZip64EndBytes = 76;
    if (!endsWithDirectory(content))
        return false;
    const std::string_view record = asText(content.last(kEndRecordBytes));
    const std::uint64_t size = fromLittleEndian(record.substr(12, 4));
    const std::uint64_t start = fromLittleEndian(record.substr(16, 4));
    return start != kSeeZip64Record && size != kSeeZip64Record &&
           start + size + kZip64EndBytes + kEndRecordBytes < content.size();
}

/// Computes the CRC-32 on all cores, and releases the pages of a mapped file as it goes.
std::uint32_t checksumOf(Bytes bytes)
{
    constexpr std::size_t kBlockBytes = kPieceBytes / 4;
    const auto block = [&](std::size_t index) {
        return bytes.subspan(index * kBlockBytes, std::min(kBlockBytes, bytes.size() - index * kBlockBytes));
    };
    std::vector<uLong> sums((bytes.size() + kBlockBytes - 1) / kBlockBytes);
#pragma omp parallel for if (sums.size() > 1)
    for (std::size_t index = 0; index < sums.size(); ++index) {
        sums[index] = ::crc32_z(0, reinterpret_cast<const Bytef*>(block(index).data()), block(index).size());
        releasePages(block(index));
    }
    uLong sum = 0;
    for (std::size_t index = 0; index < sums.size(); ++index)
        sum = ::crc32_combine(sum, sums[index], static_cast<z_off_t>(block(index).size()));
    return static_cast<std::uint32_t>(sum);
}

zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command)
{
    auto& source = *static_cast<ZipArchive::Source*>(state);
    const Bytes bytes = source.content.bytes;
    switch (command) {
    case ZIP_SOURCE_OPEN: source.position = 0; return 0;
    case ZIP_SOURCE_READ:
        length = std::min(length, bytes.size() - source.position);
        std::copy_n(bytes.data() + source.position, length, static_cast<std::byte*>(data));
        source.lastRead = source.position;
        source.position += length;
        return static_cast<zip_int64_t>(length);
    case ZIP_SOURCE_SEEK: {
        const auto target = zip_source_seek_compute_offset(source.position, bytes.size(), data, length, &source.error);
        source.position = target < 0 ? source.position : static_cast<std::uint64_t>(target);
        return target < 0 ? -1 : 0;
    }
    case ZIP_SOURCE_TELL: return static_cast<zip_int64_t>(source.position);
    case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        zip_stat_init(status);
        status->size = bytes.size();
        status->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    }
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&source.error, data, length);
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default: return 0;
    }
}

Error damagedEntry(const std::string& subject, const std::string& name, std::string_view how)
{
    return badInput("{} is damaged: its entry '{}' {}. Download or save it again.", subject, name, how);
}

class OpenEntry
{
public:
    OpenEntry(ZipArchive::Source& source, std::uint64_t index) : m_source(source)
    {
        const std::lock_guard lock(source.mutex);
        m_file = zip_fopen_index(source.archive, index, 0);
    }

    ~OpenEntry()
    {
        const std::lock_guard lock(m_source.mutex);
        if (m_file)
            zip_fclose(m_file);
    }

    OpenEntry(const OpenEntry&) = delete;
    OpenEntry& operator=(const OpenEntry&) = delete;

    /// Returns the number of bytes read, or -1. `place` receives the offset in the archive that libzip read from.
    std::int64_t read(std::span<std::byte> into, std::uint64_t* place = nullptr)
    {
        const std::lock_guard lock(m_source.mutex);
        const std::int64_t length = m_file ? zip_fread(m_file, into.data(), into.size()) : -1;
        if (place)
            *place = m_source.lastRead;
        return length;
    }

private:
    ZipArchive::Source& m_source;
    zip_file_t* m_file = nullptr;
};

/// Passes a range of a compressed entry to the sink, and returns false if the entry is damaged.
bool inflateRange(OpenEntry& entry, std::uint64_t offset, std::uint64_t length, const ByteSink& consume)
{
    const std::uint64_t end = offset + length;
    std::vector<std::byte> buffer(std::clamp<std::uint64_t>(end, 1, kPieceBytes));
    for (std::uint64_t position = 0; position < end;) {
        const auto piece =
            std::span(buffer).first(std::min(buffer.size(), (position < offset ? offset : end) - position));
        if (entry.read(piece) != std::ssize(piece))
            return false;
        if (position >= offset)
            consume(piece);
        position += piece.size();
    }
    return true;
}

/// Reads one entry. It may outlive its archive.
struct EntryReader {
    std::shared_ptr<ZipArchive::Source> source;
    std::string subject;
    std::string name;
    std::uint64_t index;
    std::uint64_t size;
    std::uint32_t checksum;

    void inflate(std::uint64_t offset, std::uint64_t length, const ByteSink& consume) const
    {
        OpenEntry open(*source, index);
        if (!inflateRange(open, offset, length, consume))
            throw ChecksumMismatch(damagedEntry(subject, name, "cannot be inflated"));
        // Asking for more makes libzip reach the end, where it compares the checksum.
        if (std::byte more{}; offset + length == size && checksum != 0)
            conclude(open.read({&more, 1}) == 0);
    }

    /// Verifies the entry's checksum. `stored` holds its bytes, or is empty for a compressed entry.
    void check(Bytes stored) const
    {
        if (source->isIntact[index])
            return;
        stored.empty() ? inflate(size, 0, {}) : conclude(checksumOf(stored) == checksum);
    }

    void conclude(bool fits) const
    {
        if (!fits)
            throw ChecksumMismatch(damagedEntry(subject, name, "does not fit its checksum"));
        source->isIntact[index] = true;
    }
};

} // namespace

ZipArchive::ZipArchive(SharedBytes content, std::string subject)
    : m_source(std::make_shared<Source>()), m_subject(std::move(subject))
{
    m_source->content = std::move(content);
    if (holdsSeveralArchives(m_source->content.bytes))
        throw badInput("{} holds several archives, one after another. If it is a part of a distributed checkpoint, "
                       "open its folder. Otherwise save each object to a file of its own.",
                       m_subject);
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t* source = zip_source_function_create(serve, m_source.get(), &error);
    m_source->archive = zip_open_from_source(source, ZIP_RDONLY, &error);
    if (!m_source->archive) {
        const std::string cause = zip_error_strerror(&error);
        zip_error_fini(&error);
        zip_source_free(source);
        if (!endsWithDirectory(m_source->content.bytes))
            throw badInput("{} is incomplete: the archive breaks off after {}. Download or save it again.", m_subject,
                           formatBytes(m_source->content.bytes.size()));
        throw badInput("{} is damaged ({}). Download or save it again.", m_subject, cause);
    }
    const auto count = static_cast<std::uint64_t>(zip_get_num_entries(m_source->archive, 0));
    m_source->isIntact = std::vector<std::atomic<bool>>(count);
    for (std::uint64_t index = 0; index < count; ++index) {
        const char* name = zip_get_name(m_source->archive, index, ZIP_FL_ENC_RAW);
        if (name && !std::string_view(name).ends_with('/'))
            m_entries.emplace(name, index);
    }
}

std::shared_ptr<const ZipArchive> ZipArchive::rootFolder() const
{
    ZipArchive inside;
    inside.m_source = m_source;
    inside.m_subject = m_subject;
    for (const auto& [path, index] : m_entries)
        inside.m_entries.emplace(path.substr(path.find('/') + 1), index);
    return std::make_shared<const ZipArchive>(std::move(inside));
}

std::vector<std::string> ZipArchive::names() const
{
    std::map<std::uint64_t, const std::string*> byIndex;
    for (const auto& [name, index] : m_entries)
        byIndex.emplace(index, &name);
    std::vector<std::string> ordered;
    ordered.reserve(byIndex.size());
    for (const auto& [index, name] : byIndex)
        ordered.push_back(*name);
    return ordered;
}

std::string ZipArchive::find(const std::string& prefix, std::string_view suffix) const
{
    for (auto entry = m_entries.lower_bound(prefix); entry != m_entries.end() && entry->first.starts_with(prefix);
         ++entry) {
        if (entry->first.ends_with(suffix))
            return entry->first;
    }
    return {};
}

Storage ZipArchive::storage(const std::string& name) const
{
    const auto entry = m_entries.find(name);
    zip_stat_t status;
    if (const std::lock_guard lock(m_source->mutex);
        entry == m_entries.end() || zip_stat_index(m_source->archive, entry->second, 0, &status) != 0)
        throw damagedEntry(m_subject, name, "is missing");
    if (status.size == 0)
        return {};
    const Bytes whole = m_source->content.bytes;
    if (status.encryption_method != ZIP_EM_NONE)
        throw badInput("{} is encrypted. Unpack it with its password.", m_subject);
    if (status.size / kMaxCompressionRatio > whole.size()) // that is damage, and no reason to allocate
        throw damagedEntry(m_subject, name, "cannot be read");

    const auto reader = std::make_shared<const EntryReader>(
        EntryReader{m_source, m_subject, name, entry->second, status.size, status.crc});
    Storage result;
    if (status.comp_method == ZIP_CM_STORE) {
        std::byte first{};
        std::uint64_t place = 0;
        if (OpenEntry(*m_source, entry->second).read({&first, 1}, &place) != 1 || status.size > whole.size() - place)
            throw damagedEntry(m_subject, name, "reaches beyond the end of the file");
        result = SharedBytes{whole.subspan(place, status.size), m_source->content.owner};
    } else {
        result.size = status.size;
        result.inflate = [reader](std::uint64_t offset, std::uint64_t length, const ByteSink& consume) {
            reader->inflate(offset, length, consume);
        };
    }
    if (status.crc != 0) // torch.serialization.set_crc32_options(False) writes 0
        result.checksum = [reader, stored = result.mapped.bytes] { reader->check(stored); };
    return result;
}

SharedBytes ZipArchive::read(const std::string& name, std::uint64_t limit) const
{
    const Storage entry = storage(name);
    if (entry.size > limit)
        throw badInput("{}: its entry '{}' has {}, and Halfwise reads up to {}. It is probably damaged.", m_subject,
                       name, formatBytes(entry.size), formatBytes(limit));
    return entry.whole();
}

} // namespace halfwise
