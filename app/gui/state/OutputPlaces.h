#pragma once

// Where the window proposes to write. These functions look at the disk, so the window's thread calls none of them.

#include "app/sources/Capture.h"

#include <QStringList>

namespace halfwise {

/// Returns the folder that holds a model's weights, code or folder, or "" if those are not the user's own files on this
/// computer, as for a hub model or an example.
QString folderBeside(const Model& model);

/// Returns the first of the folders that can be written and is not in a cache, or else the user's documents or home.
QString folderForOutputs(QStringList candidates);

/// Returns the path in `folder` of `stem`, with a number added if need be, so that it exists with none of the suffixes.
QString unusedStem(const QString& folder, const QString& stem, const QStringList& suffixes);

} // namespace halfwise
