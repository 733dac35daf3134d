#pragma once

#include "app/gui/state/WindowState.h"
#include "core/export/Export.h"

namespace halfwise {

/// One entry in the export dialog's list of formats.
struct ExportKind {
    QString label;
    ExportFormat format;
    QString suffix; ///< The file name's suffix with its dot, or "" for a folder.
    std::optional<std::uint64_t> maxShardBytes;
    bool wholePipeline = false;

    /// Returns the format of the checkpoint file that this kind writes, or null for a folder and for Python.
    const FileFormat* fileFormat() const { return formatWithExtension(suffix.toStdString()); }
};

/// Returns the formats that the open model can be exported in. The first loses none of the checkpoint's content. A plan
/// with low-bit formats goes only into a folder. `isComponent` is true for a part of a diffusers pipeline.
std::vector<ExportKind> exportKindsOf(const WindowState& state, bool isComponent);
/// Returns a file name's suffix with its dot, or "" unless it is the suffix of a known format.
QString knownSuffixOf(const QString& name);
/// Returns a name for an export of the open model, such as "gpt2-fp16", with no suffix.
QString suggestedExportName(const WindowState& state);

} // namespace halfwise
