#pragma once

#include "core/diagram/Diagram.h"
#include "core/diagram/Dot.h"

namespace halfwise {

/// The places of a diagram's nodes and edges.
struct DiagramLayout {
    /// The most nodes that are laid out along their edges.
    static constexpr std::size_t kMostConnectedNodes = 500;

    /// The most nodes of a flow that may be broken into lines, and so depends on the room.
    static constexpr std::size_t kMostWrappedNodes = 100;

    enum class Form {
        Flow,       ///< The nodes follow their edges from left to right.
        Rows,       ///< The nodes stand in rows, in their order, since the diagram has no edges.
        TooLarge,   ///< The nodes stand in rows, since Graphviz would take too long.
        NoGraphviz, ///< The nodes stand in rows, since Graphviz has failed.
    };

    Form form = Form::Flow;
    std::vector<DiagramBox> boxes;
    /// The curve of each edge, or none for rows. A node's long edges share one line, so a curve may begin or end on it.
    std::vector<DiagramCurve> curves;
    /// The room for an edge's Headroom, by edge. Edges that leave one node with the same figure have one label.
    std::map<std::size_t, DiagramBox> labels;
};

/// Lays out a diagram. `sizes` has a box for each node, and `room` is the size of the view.
DiagramLayout layOut(const Diagram& diagram, std::vector<DiagramBox> sizes, const DiagramBox& room);

} // namespace halfwise
