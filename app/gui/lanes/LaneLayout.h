#pragma once

#include <QRect>

#include <vector>

namespace halfwise {

/// The room that a lane needs for its name, and the room that it could use.
struct LaneWidth {
    int least;
    int wanted;
};

/// True if one row of this width gives each lane its least width.
bool fitInOneRow(const std::vector<LaneWidth>& lanes, int width);

/// Returns a cell for each lane, from left to right in as few rows as give each its least width, up to `mostRows`. The
/// rest of a row goes to its narrowest lanes first. If a row is too short, all its lanes give way alike.
std::vector<QRect> layOutLanes(const std::vector<LaneWidth>& lanes, const QRect& area, int mostRows);

/// Stretches the row of one cell on one side and squeezes it on the other, until that cell spans `x`.
void bringCellTo(std::vector<QRect>& cells, std::size_t cell, int x, const QRect& area);

} // namespace halfwise
