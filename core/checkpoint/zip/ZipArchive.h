#pragma once

#include "core/base/Error.h"
#include "core/checkpoint/TensorData.h"

#include <limits>
#include <map>

namespace halfwise {

/// The error for a zip entry whose bytes do not match its checksum.
struct ChecksumMismatch : Error {
    explicit ChecksumMismatch(const Error& error) : Error(error) {}
};

/// Reads a zip archive from memory. The storages that it returns may outlive it, and may be read from any thread.
class ZipArchive
{
public:
    /// Reads the archive's directory. `subject` names the archive in errors.
    ZipArchive(SharedBytes content, std::string subject);

    static bool looksLikeOne(Bytes content)
    {
        return asText(content).starts_with("PK\x03\x04") || asText(content).starts_with("PK\x05\x06");
    }

    /// Returns the archive with the first folder left out of each name. PyTorch puts every entry under one root folder.
    std::shared_ptr<const ZipArchive> rootFolder() const;

    const std::string& subject() const { return m_subject; }
    bool contains(const std::string& name) const { return m_entries.contains(name); }
    /// Returns the names of all entries, in the archive's order.
    std::vector<std::string> names() const;
    /// Returns the first entry's name that has this prefix and suffix, or an empty string.
    std::string find(const std::string& prefix, std::string_view suffix) const;
    /// Returns a zip entry without reading it. The first use of its bytes verifies its checksum, unless that is 0.
    Storage storage(const std::string& name) const;
    /// Returns an entry's verified bytes: in place if they are uncompressed, and otherwise inflated. Throws if the
    /// entry is larger than `limit`.
    SharedBytes read(const std::string& name, std::uint64_t limit = std::numeric_limits<std::uint64_t>::max()) const;

    struct Source;

private:
    ZipArchive() = default;

    std::shared_ptr<Source> m_source;
    std::string m_subject;
    std::map<std::string, std::uint64_t> m_entries;
};

} // namespace halfwise
