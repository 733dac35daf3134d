#include "app/gui/lanes/LaneLayout.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace halfwise {
namespace {

constexpr int kLaneGap = 4;

/// Returns the lanes' total width, with gaps, if none is wider than `level` unless it must be.
int widthAtLevel(std::span<const LaneWidth> lanes, int level)
{
    return std::accumulate(lanes.begin(), lanes.end(), -kLaneGap, [&](int sum, LaneWidth lane) {
        return sum + std::max(std::min(lane.wanted, level), lane.least) + kLaneGap;
    });
}

void layOutRow(std::span<const LaneWidth> lanes, const QRect& row, std::vector<QRect>& cells)
{
    int level = 0;
    for (int step = 1 << 14; step > 0; step /= 2)
        level += widthAtLevel(lanes, level + step) <= row.width() ? step : 0;
    const double scale = std::min(1.0, (row.width() + kLaneGap) / (widthAtLevel(lanes, level) + kLaneGap + 0.0));
    double left = row.left();
    for (const LaneWidth& lane : lanes) {
        const double pitch = (widthAtLevel({&lane, 1}, level) + kLaneGap) * scale;
        cells.emplace_back(qRound(left), row.top(), std::max(qRound(pitch) - kLaneGap, 1), row.height());
        left += pitch;
    }
}

} // namespace

bool fitInOneRow(const std::vector<LaneWidth>& lanes, int width)
{
    return widthAtLevel(lanes, 0) <= width;
}

std::vector<QRect> layOutLanes(const std::vector<LaneWidth>& lanes, const QRect& area, int mostRows)
{
    const int total = widthAtLevel(lanes, 0);
    const int rows = std::clamp((total - 1) / std::max(area.width(), 1) + 1, 1, mostRows);
    const int gap = kLaneGap / 2;
    const int pitch = (area.height() + gap) / rows;
    std::vector<QRect> cells;
    std::size_t end = 0;
    for (int row = 0, used = 0; row < rows; ++row) {
        const std::size_t begin = end;
        while (end < lanes.size() && (row == rows - 1 || used + lanes[end].least / 2 < total * (row + 1) / rows))
            used += lanes[end++].least + kLaneGap;
        if (end > begin)
            layOutRow(std::span(lanes).subspan(begin, end - begin),
                      {area.left(), area.top() + row * pitch, area.width(), pitch - gap}, cells);
    }
    return cells;
}

void bringCellTo(std::vector<QRect>& cells, std::size_t cell, int x, const QRect& area)
{
    const QRect anchored = cells[cell];
    const int inset = std::min(anchored.width() / 4, 16);
    const int from = std::clamp(x, anchored.left() + inset, anchored.right() - inset);
    const auto moved = [&](int place) {
        const int edge = place < from ? area.left() : area.right();
        return edge == from ? place : x + (place - from) * (edge - x) / (edge - from);
    };
    for (QRect& other : cells) {
        if (other.top() == anchored.top())
            other.setCoords(moved(other.left()), other.top(), moved(other.right()), other.bottom());
    }
}

} // namespace halfwise
