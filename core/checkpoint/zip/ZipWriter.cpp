#include "core/checkpoint/zip/ZipWriter.h"

#include "core/base/Error.h"
#include "core/checkpoint/ByteOrder.h"

#include <zlib.h>

#include <algorithm>

namespace halfwise {
namespace {

// The records are those of PKWARE's APPNOTE, section 4.3.

constexpr std::uint64_t kSeeZip64 = 0xFFFFFFFF;
constexpr std::uint64_t kZip64Version = 45;
constexpr std::size_t kChecksumOffset = 14;
constexpr std::size_t kEntryAlignment = 64;

std::string zip64Field(const std::string& values)
{
    return values.empty() ? "" : littleEndian(1, 2) + littleEndian(values.size(), 2) + values;
}

/// Returns the fields that an entry's local and central headers share, from the version needed to the name's length.
std::string commonFields(std::uint64_t checksum, std::uint64_t size, std::size_t nameLength, bool needsZip64)
{
    constexpr std::uint64_t kUtf8Names = 0x800;
    constexpr std::uint64_t kFirstOf1980 = 0x21;
    const std::string shortSize = littleEndian(std::min(size, kSeeZip64), 4);
    return littleEndian(needsZip64 ? kZip64Version : 20, 2) + littleEndian(kUtf8Names, 2) + littleEndian(0, 4) +
           littleEndian(kFirstOf1980, 2) + littleEndian(checksum, 4) + shortSize + shortSize +
           littleEndian(nameLength, 2);
}

} // namespace

void ZipWriter::add(const std::string& name, std::uint64_t size, const std::function<void(const ByteSink&)>& produce)
{
    const std::string path = m_root + name;
    if (path.size() > 0xFFFF)
        throw badInput("The name '{}...' is too long for a zip archive.", name.substr(0, 60));
    const std::uint64_t start = m_file.size();
    const std::string longSizes = size >= kSeeZip64 ? littleEndian(size, 8) + littleEndian(size, 8) : "";
    const std::string longFields = longSizes + (start >= kSeeZip64 ? littleEndian(start, 8) : "");

    const std::string header = "PK\x03\x04" + commonFields(0, size, path.size(), !longFields.empty());
    std::string extra = zip64Field(longSizes);
    const std::uint64_t unpadded = start + header.size() + 2 + path.size() + extra.size() + 4;
    const std::size_t padding = (kEntryAlignment - unpadded % kEntryAlignment) % kEntryAlignment;
    extra += "FB" + littleEndian(padding, 2) + std::string(padding, 'Z');
    m_file.write(header + littleEndian(extra.size(), 2) + path + extra);

    const std::uint64_t end = m_file.size() + size;
    uLong checksum = 0;
    produce([&](Bytes piece) {
        if (!piece.empty())
            checksum = ::crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
        m_file.write(piece);
    });
    if (m_file.size() != end)
        throw systemFailure("The entry '{}' came out with another size than announced.", name);
    m_file.writeAt(start + kChecksumOffset, asBytes(littleEndian(checksum, 4)));

    extra = zip64Field(longFields);
    constexpr std::size_t kCommentDiskAndAttributes = 10;
    m_directory += "PK\x01\x02" + littleEndian(kZip64Version, 2) +
                   commonFields(checksum, size, path.size(), !longFields.empty()) + littleEndian(extra.size(), 2) +
                   std::string(kCommentDiskAndAttributes, '\0') + littleEndian(std::min(start, kSeeZip64), 4) + path +
                   extra;
    ++m_count;
}

void ZipWriter::add(const std::string& name, const Storage& content)
{
    add(name, content.size, [&](const ByteSink& write) { content.read(write); });
}

void ZipWriter::finish()
{
    const std::uint64_t start = m_file.size();
    const std::uint64_t size = m_directory.size();
    m_file.write(m_directory);
    if (m_count >= 0xFFFF || start + size >= kSeeZip64) {
        constexpr std::uint64_t kRestOfRecord = 44;
        m_file.write("PK\x06\x06" + littleEndian(kRestOfRecord, 8) + littleEndian(kZip64Version, 2) +
                     littleEndian(kZip64Version, 2) + littleEndian(0, 8) + littleEndian(m_count, 8) +
                     littleEndian(m_count, 8) + littleEndian(size, 8) + littleEndian(start, 8));
        m_file.write("PK\x06\x07" + littleEndian(0, 4) + littleEndian(start + size, 8) + littleEndian(1, 4));
    }
    const std::string count = littleEndian(std::min<std::uint64_t>(m_count, 0xFFFF), 2);
    m_file.write("PK\x05\x06" + littleEndian(0, 4) + count + count + littleEndian(std::min(size, kSeeZip64), 4) +
                 littleEndian(std::min(start, kSeeZip64), 4) + littleEndian(0, 2));
}

} // namespace halfwise
