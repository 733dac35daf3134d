#pragma once

#include <QString>

namespace halfwise {

class Plot;

/// Saves a plot as a picture (.png), a vector drawing (.pdf) or a table (.csv), according to the path's suffix.
void savePlot(Plot& plot, const QString& path);

} // namespace halfwise
