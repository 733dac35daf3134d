#pragma once

#include "app/gui/Document.h"
#include "core/export/Export.h"

namespace halfwise {

/// One of the things that a model can be exported as.
struct ExportKind {
    QString label;
    ExportFormat format;
    QString suffix; ///< with its dot, or empty for a folder
    std::optional<std::uint64_t> maxShardBytes;
    bool wholePipeline = false;
};

/// The first keeps all that the open checkpoint holds.
std::vector<ExportKind> exportKindsOf(const Document& document);
/// With its dot. Empty unless it is that of a format.
QString knownSuffixOf(const QString& name);
/// With no suffix.
QString suggestedExportName(const Document& document);
/// Python that loads the export, with a comment on why.
QString loadingCode(const Document& document, const ExportKind& kind, const QString& path);

} // namespace halfwise
