#pragma once

#include "core/base/AtomicFile.h"
#include "core/export/Export.h"

#include <deque>

namespace halfwise {

/// The steps that every export of weights takes. No file takes its name before all of them are on the disk.
class ExportRun
{
public:
    struct Destination {
        ExportFormat format;
        std::filesystem::path path;
        bool rewrites = false; ///< the source's own file, with everything in it
        bool allowOverflow = false;
    };

    ExportRun(const ModuleTree& tree, const PlanToWrite& plan, Destination destination, const Progress& progress);

    /// Calls `writer`, which stages its files. `beforeCommit` runs once nothing can refuse the export any more.
    ExportSummary write(const std::function<void(Conversion&)>& writer, const std::function<void()>& beforeCommit = {});
    /// Files are committed in the order in which they were staged. `nearby` is that of `AtomicFile`.
    AtomicFile& stage(const std::filesystem::path& path, const std::filesystem::path& nearby = {});
    ExportSummary examine();

private:
    ExportSummary summary() const;
    std::vector<std::string> leftOut() const;
    std::vector<std::string> notes(bool mixed) const;

    const ModuleTree& m_tree;
    Destination m_destination;
    const Progress& m_progress;
    Resolution m_resolution;
    Plan m_embedded;
    Conversion m_conversion;
    std::deque<AtomicFile> m_files;
};

/// The source's metadata with Halfwise's own in the place of any earlier, and the mark that transformers looks for.
Metadata safetensorsMetadata(Metadata source, const Metadata& own);

} // namespace halfwise
