#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Checkpoint.h"

#include <set>

namespace halfwise {

/// In the first shard of an exported folder: the checksum of each file that the export wrote.
inline const std::string kFilesMetadataKey = "halfwise_files";

/// Eight hexadecimal digits. The list of files in a safetensors header does not count, so that it can hold its own.
std::string checksumOf(Bytes file, const Progress& progress = {});

/// The folder that an export is about to be written to, and which of its files an earlier one wrote. Files go by their
/// paths within it.
class ExportedFolder
{
public:
    /// Throws unless it is new, empty or an earlier export. With a `copied` checkpoint, it may also be a copy of that
    /// one's folder, as the export of a pipeline makes them.
    explicit ExportedFolder(std::filesystem::path folder, const Checkpoint* copied = nullptr);

    /// Whether an export has written the folder, or was killed while it did.
    static bool isOne(const std::filesystem::path& folder);

    /// The index, or the one file, comes first.
    const std::vector<std::string>& weights() const { return m_weights; }
    /// The other files that the earlier export wrote, whether or not they are still there.
    std::set<std::string> sideFiles() const;
    /// False for an export by the first release, and after a kill.
    bool hasList() const { return m_hasList; }
    /// Whether the file is as an export wrote it.
    bool isUnedited(const std::string& name, const Progress& progress) const;

    /// Moves the earlier weights aside, so that the folder opens as no model until the last new file has its name. An
    /// export that follows a kill knows the earlier files and the `coming` ones, given with their checksums, as its
    /// own.
    void beginReplacing(const std::map<std::string, std::string>& coming) const;
    /// Deletes the earlier weights.
    void finishReplacing() const;

private:
    void readList(std::string_view text, const std::string& subject);
    bool isNewerThanItsExport(const std::string& weights) const;

    std::filesystem::path m_folder;
    std::vector<std::string> m_weights;
    std::multimap<std::string, std::string> m_checksums; ///< an empty one stands for any content
    bool m_hasList = false;
};

/// The name that the model's library looks for, without its extension.
std::string weightsStem(const Checkpoint& source, const std::vector<SideFile>& files = {});

} // namespace halfwise
