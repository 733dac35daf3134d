#pragma once

#include <QFileInfo>
#include <QString>

#include <string_view>

namespace halfwise {

/// Converts UTF-8 text to a QString.
inline QString qt(std::string_view text)
{
    return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size()));
}

/// Returns the last part of a path, by which messages name a file.
inline QString fileNameOf(const QString& path)
{
    return QFileInfo(path).fileName();
}

} // namespace halfwise
