#pragma once

#include "app/gui/Document.h"

#include <QFileDialog>

namespace halfwise {

/// Asks where to export. The file type sets the name's extension, which picks the format.
class ExportDialog : public QFileDialog
{
    Q_OBJECT

public:
    ExportDialog(const Document& document, const QString& folder, QWidget* parent = nullptr);

    /// If the chosen type asks for shards.
    std::optional<std::uint64_t> maxShardBytes() const;
    bool wantsPipeline() const;
};

} // namespace halfwise
