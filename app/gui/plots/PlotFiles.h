#pragma once

#include <QString>

namespace halfwise {

class Plot;

/// A picture at twice the screen's resolution, a vector drawing or its numbers, for NAME.png, .pdf or .csv.
void savePlot(Plot& plot, const QString& path);

} // namespace halfwise
