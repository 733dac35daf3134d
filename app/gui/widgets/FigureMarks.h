#pragma once

// How the tree and the graph show a module's figures.

#include "core/plan/Totals.h"

#include <QPalette>
#include <QRectF>

class QPainter;

namespace halfwise {

/// Returns the colour of a headroom's text, or nothing for the usual one.
std::optional<QColor> headroomTextColor(double headroom, const QPalette& palette);
/// Fills a bar with the colour of each share, in proportion to its bytes.
void paintShares(QPainter& painter, const QRectF& bar, const std::vector<Totals::Share>& shares);

} // namespace halfwise
