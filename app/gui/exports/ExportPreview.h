#pragma once

#include "app/gui/exports/ExportKinds.h"

namespace halfwise {

/// What an export would do at its destination, as far as that is known before anything is written.
struct ExportPreview {
    QString refusal;          ///< Why the export cannot be written, or "".
    bool isMendable = false;  ///< True if the refusal goes once the layers without a format are in bf16.
    bool replaces = false;    ///< True if the destination is a file, or the folder of an earlier export.
    QStringList risks;        ///< Sentences on what the export replaces, leaves out or enlarges.
    QString loadingCode;      ///< The Python that loads the export.
    QString plainSize;        ///< A sentence on the size of a folder that is loaded without its plan's code, or "".
    QStringList runtimeNotes; ///< Sentences on the runtimes that load the plan's low-bit formats.

    struct Request {
        JobInput input;
        Resolution resolution;
        ExportKind kind;
        QString path;
        bool keepsOtherContent = true; ///< True if `kind` holds what the checkpoint has beside tensors.
        /// The plan with the layers that have no format moved to bf16, if it has formats and allows that move.
        std::optional<PlanState::Edit> inBf16;
    };

    /// Reads the destination and the model's configuration, so the window's thread must not call it.
    static ExportPreview of(const Request& request);
};

} // namespace halfwise
