#pragma once

#include "core/base/AtomicFile.h"
#include "core/export/Export.h"

#include <deque>

namespace halfwise {

/// Does the work that every export of weights shares. No file gets its final name before all are on the disk.
class ExportRun
{
public:
    struct Destination {
        ExportFormat kind;
        const FileFormat* format; ///< The format of the exported file, or of an exported folder's weights.
        std::filesystem::path path;
        bool rewrites = false; ///< True if the export is a copy of the original file, made by `Checkpoint::rewrite`.
        bool allowOverflow = false;
    };

    ExportRun(const ModuleTree& tree, const PlanToWrite& plan, Destination destination, const Progress& progress);

    /// Calls `writer`, which stages the export's files, and then commits them. `beforeCommit` runs once nothing can
    /// refuse the export any more.
    ExportSummary write(const std::function<void(Conversion&)>& writer, const std::function<void()>& beforeCommit = {});
    /// Starts one file of the export. Files are committed in the order of staging. `nearby` is passed to `AtomicFile`.
    AtomicFile& stage(const std::filesystem::path& path, const std::filesystem::path& nearby = {});
    /// Returns a model's JSON configuration with the dtype of the exported weights, and with their formats.
    std::string finishedConfig(std::string_view config) const;
    ExportSummary examine();

private:
    ExportSummary summary() const;
    std::vector<std::string> leftOut() const;
    std::vector<std::string> notes() const;

    const ModuleTree& m_tree;
    Destination m_destination;
    const Progress& m_progress;
    Plan m_plan;
    Resolution m_resolution;
    Plan m_embedded;
    Conversion m_conversion;
    std::deque<AtomicFile> m_files;
};

/// Returns the metadata `source` with all of its "halfwise_" entries replaced by those of `own`.
Metadata mergedMetadata(Metadata source, const Metadata& own);

} // namespace halfwise
