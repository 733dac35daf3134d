#pragma once

#include <QString>

namespace halfwise {

class Plot;

/// Returns a plot as the bytes of a picture (.png), a vector drawing (.pdf) or a table (.csv), by the path's suffix.
std::string plotFileContent(Plot& plot, const QString& path);

} // namespace halfwise
