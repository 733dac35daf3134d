#pragma once

// The one user of Graphviz's library.

#include <optional>
#include <vector>

namespace halfwise {

/// A place in a diagram, in pixels. y grows downwards.
struct DiagramPoint {
    double x = 0;
    double y = 0;
};

struct DiagramBox {
    double left = 0;
    double top = 0;
    double width = 0;
    double height = 0;

    /// Returns the middle of the left side, where edges end.
    DiagramPoint inlet() const { return {left, top + height / 2}; }
    /// Returns the middle of the right side, where edges begin.
    DiagramPoint outlet() const { return {left + width, top + height / 2}; }
    bool overlaps(const DiagramBox& other) const
    {
        return left < other.left + other.width && other.left < left + width && top < other.top + other.height &&
               other.top < top + height;
    }
};

/// A cubic Bézier spline: its start, and three more points for each piece.
using DiagramCurve = std::vector<DiagramPoint>;

/// The room between two columns of nodes, which holds the labels of the edges, and between two nodes of a column.
constexpr double kColumnGap = 56;
constexpr double kRowGap = 16;

struct DotEdge {
    std::size_t from;
    std::size_t to;
    std::size_t columns; ///< The least number of columns between the two nodes.
    int weight;          ///< The heavier an edge is, the straighter it is drawn.
};

/// Places boxes of the given sizes from left to right with Graphviz's `dot`, and returns the curve of each edge, which
/// is empty where Graphviz finds none. Returns nothing if Graphviz cannot run. Calls from several threads take turns.
std::optional<std::vector<DiagramCurve>> placeWithDot(std::vector<DiagramBox>& boxes,
                                                      const std::vector<DotEdge>& edges);

} // namespace halfwise
