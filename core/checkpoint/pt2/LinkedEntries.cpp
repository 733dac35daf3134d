#include "core/checkpoint/pt2/LinkedEntries.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/Limits.h"

namespace halfwise {
namespace {

const std::string kLinksEntry = "halfwise/links.json";

/// The size and the time must fit before the file is opened, so an archive cannot reach for one that it never saw.
std::shared_ptr<const MappedFile> openLinkedFile(const Json& description, const std::string& capture)
{
    const std::string path = description.at("path");
    const std::optional<FileStamp> stamp = FileStamp::of(path);
    if (stamp && stamp->size == description.at("size").get<std::size_t>() &&
        stamp->modifiedNanoseconds == description.at("modified").get<std::int64_t>()) {
        if (auto file = std::make_shared<const MappedFile>(path); file->stamp() == stamp)
            return file;
    }
    throw badInput("{} leaves its weights in {}, which has {} since it was captured. Capture the model again.", capture,
                   path, stamp ? "changed" : "moved or gone");
}

} // namespace

LinkedEntries::LinkedEntries(const ZipArchive& zip)
{
    if (!existIn(zip))
        return;
    const Json links = parseJson(asText(zip.read(kLinksEntry, kMaxProgramBytes).bytes),
                                 fmt::format("'{}' in {}", kLinksEntry, zip.subject()));
    try {
        for (const Json& file : links.at("files"))
            m_files.push_back(openLinkedFile(file, zip.subject()));
        for (const auto& [entry, place] : links.at("entries").items()) {
            const auto [index, offset, size] = place.get<std::array<std::size_t, 3>>();
            const Bytes whole = index < m_files.size() ? m_files[index]->bytes() : Bytes();
            if (whole.empty() || offset > whole.size() || size > whole.size() - offset)
                throw badInput("{} is damaged: its entry '{}' lies outside the files that it names. Capture it again.",
                               zip.subject(), entry);
            m_entries[entry] = {whole.subspan(offset, size), m_files[index]};
        }
    } catch (const Json::exception& error) {
        throw badInput("{} is damaged: in its links, {}. Capture it again.", zip.subject(), jsonProblem(error));
    }
}

bool LinkedEntries::existIn(const ZipArchive& zip)
{
    return zip.contains(kLinksEntry);
}

const SharedBytes* LinkedEntries::find(const std::string& entry) const
{
    const auto found = m_entries.find(entry);
    return found == m_entries.end() ? nullptr : &found->second;
}

} // namespace halfwise
