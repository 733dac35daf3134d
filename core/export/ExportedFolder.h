#pragma once

#include "core/base/Progress.h"
#include "core/checkpoint/Checkpoint.h"

#include <set>

namespace halfwise {

/// The metadata key under which the first shard of an exported folder lists the checksum of each exported file.
inline const std::string kFilesMetadataKey = "halfwise_files";

/// Returns a file's CRC-32 as eight hexadecimal digits. The `kFilesMetadataKey` entry of a safetensors header is
/// skipped, so that the entry can hold the checksum of its own file.
std::string checksumOf(Bytes file, const Progress& progress = {});

/// The destination of a folder export, which knows the files that an earlier export wrote there. Files are named by
/// their paths within the folder.
class ExportedFolder
{
public:
    /// Inspects the folder, and throws unless it is new, empty or an earlier export. If `copied` is given, the folder
    /// may also be a copy of that checkpoint's folder, as the export of a pipeline makes.
    explicit ExportedFolder(std::filesystem::path folder, const Checkpoint* copied = nullptr);

    /// Returns whether an export has written the folder, or was killed while writing it.
    static bool isExport(const std::filesystem::path& folder);

    /// Returns the weight files that an earlier export wrote to the folder. The index, or the only file, comes first.
    const std::vector<std::string>& weights() const { return m_weights; }
    /// Returns the non-weight files that an earlier export wrote to the folder, whether or not they still exist.
    std::set<std::string> sideFiles() const;
    /// Returns whether the export in the folder lists its files' checksums. Killed and first-release exports do not.
    bool hasList() const { return m_hasList; }
    /// Returns whether a file in the folder is still as an export wrote it.
    bool isUnedited(const std::string& name, const Progress& progress) const;

    /// Moves the earlier weights aside, so that the folder does not open as a model until all new files have their
    /// names. It also writes a journal of the earlier files and the `coming` ones, with their checksums, so that an
    /// export after a kill recognises both.
    void beginReplacing(const std::map<std::string, std::string>& coming) const;
    /// Deletes the weights that `beginReplacing` moved aside, and its journal.
    void finishReplacing() const;

private:
    void readList(std::string_view text, const std::string& subject);
    bool isNewerThanItsExport(const std::string& weights) const;

    std::filesystem::path m_folder;
    std::vector<std::string> m_weights;
    std::multimap<std::string, std::string> m_checksums; ///< Checksums by file. An empty one matches any content.
    bool m_hasList = false;
};

/// Returns the name, without its extension, under which the model's library looks for its weights, such as "model".
std::string weightsStem(const Checkpoint& source, const std::vector<SideFile>& files = {});

} // namespace halfwise
