#pragma once

#include "core/diagram/RunMarks.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// One box of a diagram.
struct DiagramNode {
    enum class Kind {
        Module,     ///< The call of a module, or a fold: the calls of one module, or one call each of several blocks.
        Operations, ///< Connected operator calls in the code of the level's own module.
        Input,
        Output,
    };

    Kind kind = Kind::Module;
    /// The module of each call. For operations, the module whose code makes them, or none for a loss function.
    std::vector<std::size_t> modules;
    std::vector<std::size_t> steps;   ///< The program steps of the operations.
    std::string name;                 ///< The name of an input or an output.
    std::optional<std::size_t> maker; ///< The module that made an input, unless it is one of the model's.
    RunMarks::Figures figures;        ///< The worst of all that the node holds.
    bool holdsCause = false;
    bool carriesOverflow = false; ///< True if something in the node makes, uses or hands on overflowing values.

    bool isFold() const { return kind == Kind::Module && modules.size() > 1; }
};

/// The values that pass from one node to a later one.
struct DiagramEdge {
    std::size_t from = 0;
    std::size_t to = 0;
    std::size_t slot = 0; ///< The value that the edge stands for, as the later node reads it.
    /// The slots that hold that value on its way. Each boundary that it crosses makes one, and so does each reshape.
    std::vector<std::size_t> route;
    bool isOnPath = false;
    RunMarks::ValueFigures figures; ///< Those of the value where it has the least headroom on its way.
};

/// One level of a model. The nodes are in the order of execution, as far as that is known.
struct Diagram {
    /// The most nodes that a diagram holds.
    static constexpr std::size_t kMostNodes = 1000;

    std::size_t level = ModuleTree::kRoot;
    std::size_t call = 0; ///< Which of the module's calls the diagram shows, from 0.
    std::vector<DiagramNode> nodes;
    std::vector<DiagramEdge> edges;
    std::size_t omittedNodes = 0;      ///< The number of nodes after the first `kMostNodes`.
    std::vector<std::size_t> foldable; ///< The blocks that are folded, or would be unless the user had unfolded them.
};

/// Returns the diagram of a level. Neighbouring blocks are folded if they are alike in their structure, in the plan and
/// in the run, unless they are among `unfolded`. A flow without a trace gives no edges.
Diagram diagramOf(const ModelFlow& flow, std::size_t level, const Resolution& resolution, const RunMarks& marks,
                  const std::set<std::size_t>& unfolded = {});

/// One cast of the value on an edge.
struct EdgeCast {
    DType dtype;
    std::size_t module; ///< The module at whose boundary the cast is made.
    bool isOnEntry;
};

/// Returns the casts that a plan makes along an edge, in their order.
std::vector<EdgeCast> castsAlong(const DiagramEdge& edge, const ModelFlow& flow, const Resolution& resolution);

} // namespace halfwise
