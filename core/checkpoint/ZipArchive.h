#pragma once

#include "core/base/Error.h"
#include "core/checkpoint/TensorData.h"

#include <limits>
#include <map>

namespace halfwise {

/// An entry does not hold the bytes that were saved in it.
struct ChecksumMismatch : Error {
    explicit ChecksumMismatch(const Error& error) : Error(error) {}
};

/// A zip in memory. What it hands out may outlive it, and may be read from any thread.
class ZipArchive
{
public:
    /// `subject` names the archive in errors.
    ZipArchive(SharedBytes content, std::string subject);

    static bool looksLikeOne(Bytes content)
    {
        return asText(content).starts_with("PK\x03\x04") || asText(content).starts_with("PK\x05\x06");
    }

    /// PyTorch puts every entry under one root folder. From now on, names leave that out.
    void enterRootFolder();

    const std::string& subject() const { return m_subject; }
    bool contains(const std::string& name) const { return m_entries.contains(name); }
    /// In the archive's order.
    std::vector<std::string> names() const;
    /// The first name with this start and end, or an empty string.
    std::string find(const std::string& prefix, std::string_view suffix) const;
    /// Reads nothing yet. The first use of the bytes checks them, unless the checksum is 0, which stands for none.
    Storage storage(const std::string& name) const;
    /// Checks the entry. An uncompressed one is returned where it lies, and a compressed one is inflated.
    SharedBytes read(const std::string& name, std::uint64_t limit = std::numeric_limits<std::uint64_t>::max()) const;

    struct Source;

private:
    std::shared_ptr<Source> m_source;
    std::string m_subject;
    std::map<std::string, std::uint64_t> m_entries;
};

} // namespace halfwise
