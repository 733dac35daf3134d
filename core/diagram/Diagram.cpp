#include "core/diagram/Diagram.h"

#include "core/base/Text.h"
#include "core/diagram/TracedLevel.h"
#include "core/graph/BoundaryCasts.h"
#include "core/graph/Program.h"

#include <algorithm>

namespace halfwise {
namespace {

void addChildren(const ModelFlow& flow, std::size_t module, std::vector<DiagramNode>& nodes)
{
    std::vector<std::size_t> children = flow.tree().modules()[module].children;
    const auto pathOf = [&](std::size_t child) -> const std::string& { return flow.tree().modules()[child].path; };
    if (flow.isContainer(module)) // a file may list "10" before "2"
        std::ranges::sort(children, naturalLess, pathOf);
    for (const std::size_t child : children) {
        if (flow.isContainer(child))
            addChildren(flow, child, nodes);
        else
            nodes.push_back({DiagramNode::Kind::Module, {child}});
    }
}

Diagram untracedLevel(const ModelFlow& flow, std::size_t level, const RunMarks& marks)
{
    Diagram diagram{level};
    addChildren(flow, level, diagram.nodes);
    std::ranges::stable_sort(
        diagram.nodes, {}, [&](const DiagramNode& node) { return marks.orderOf(node.modules[0]).value_or(SIZE_MAX); });
    for (DiagramNode& node : diagram.nodes) {
        node.figures = marks.ofSubtree(node.modules[0]);
        node.holdsCause = marks.cause() && flow.tree().isWithin(*marks.cause(), node.modules[0]);
    }
    return diagram;
}

/// Decides which neighbouring nodes of a diagram are repetitions of one block.
class BlockMatcher
{
public:
    BlockMatcher(const Diagram& diagram, const ModuleTree& tree, const Resolution& resolution)
        : m_nodes(diagram.nodes), m_tree(tree), m_resolution(resolution), m_pathEnds(diagram.nodes.size())
    {
        for (const DiagramEdge& edge : diagram.edges) {
            m_pathEnds[edge.to].first |= edge.isOnPath;
            m_pathEnds[edge.from].second |= edge.isOnPath;
        }
    }

    /// Returns the last node of the repetitions that begin at `first`. Operations may lie between them.
    std::size_t lastRepetition(std::size_t first) const
    {
        std::size_t last = first;
        std::optional<Order> orderSoFar;
        for (std::size_t next = first + 1; next < m_nodes.size() && !m_nodes[next].holdsCause; ++next) {
            if (m_nodes[next].kind == DiagramNode::Kind::Operations && m_nodes[next].figures.headroom != 0)
                continue;
            const std::optional<Order> order = repeats(first, next) ? orderOf(last, next) : std::nullopt;
            if (!order || (last > first && order != orderSoFar))
                break;
            orderSoFar = order;
            last = next;
        }
        return last;
    }

private:
    /// How one block follows another. A fold keeps to one order, so that its first and last name describe it.
    enum class Order { Same, Ascending, Descending };

    /// Returns nothing if the second node's block lies before the first's, and is not its neighbour.
    std::optional<Order> orderOf(std::size_t node, std::size_t next) const
    {
        const std::size_t one = m_nodes[node].modules[0];
        const std::size_t other = m_nodes[next].modules[0];
        if (one == other)
            return Order::Same;
        const auto numberOf = [&](std::size_t module) {
            return parseNumber(std::string_view(m_tree.modules()[module].path).substr(stemOf(module).size()))
                .value_or(-1);
        };
        const double stride = numberOf(other) - numberOf(one);
        return stride > 0 ? Order::Ascending : stride == -1 ? std::optional(Order::Descending) : std::nullopt;
    }

    /// Returns a module's path without its final number.
    std::string_view stemOf(std::size_t module) const
    {
        const std::string_view path = m_tree.modules()[module].path;
        return path.substr(0, path.find_last_not_of("0123456789") + 1);
    }

    bool repeats(std::size_t first, std::size_t next) const
    {
        const DiagramNode& one = m_nodes[first];
        const DiagramNode& other = m_nodes[next];
        return one.kind == DiagramNode::Kind::Module && other.kind == one.kind && !one.holdsCause &&
               (one.figures.headroom == 0) == (other.figures.headroom == 0) &&
               one.carriesOverflow == other.carriesOverflow && m_pathEnds[first] == m_pathEnds[next] &&
               areNamedAlike(one.modules[0], other.modules[0]) && areBuiltAlike(one.modules[0], other.modules[0]);
    }

    /// True if the names differ only in a final number. Leaves such as "fc1" and "fc2" do not count, unless the number
    /// is their whole name, as in a list.
    bool areNamedAlike(std::size_t one, std::size_t other) const
    {
        return one == other || (stemOf(one) == stemOf(other) &&
                                (lastPart(stemOf(one)).empty() || !m_tree.modules()[one].children.empty()));
    }

    bool areBuiltAlike(std::size_t first, std::size_t second) const
    {
        const Module& one = m_tree.modules()[first];
        const Module& other = m_tree.modules()[second];
        const auto areTensorsAlike = [&](std::size_t a, std::size_t b) {
            return m_tree.countOf(a) == m_tree.countOf(b) &&
                   m_tree.tensors()[a].storedAs() == m_tree.tensors()[b].storedAs() &&
                   m_resolution.precisionOfTensor(m_tree, a) == m_resolution.precisionOfTensor(m_tree, b);
        };
        return one.type == other.type && m_resolution.dtypeOf(first) == m_resolution.dtypeOf(second) &&
               m_resolution.autocastOf(first) == m_resolution.autocastOf(second) &&
               std::ranges::equal(one.tensors, other.tensors, areTensorsAlike) &&
               std::ranges::equal(one.children, other.children, [&](auto a, auto b) { return areBuiltAlike(a, b); });
    }

    const std::vector<DiagramNode>& m_nodes;
    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    std::vector<std::pair<bool, bool>> m_pathEnds; ///< Whether the lit path enters each node, and whether it leaves it.
};

void foldBlocks(Diagram& diagram, const ModuleTree& tree, const Resolution& resolution,
                const std::set<std::size_t>& unfolded)
{
    const BlockMatcher matcher(diagram, tree, resolution);
    std::vector<std::optional<std::size_t>> groups(diagram.nodes.size());
    for (std::size_t first = 0; first < groups.size();) {
        const std::size_t last =
            diagram.nodes[first].kind == DiagramNode::Kind::Module ? matcher.lastRepetition(first) : first;
        bool isUnfolded = false;
        for (std::size_t index = first; last > first && index <= last; ++index) {
            if (const DiagramNode& node = diagram.nodes[index]; node.kind == DiagramNode::Kind::Module) {
                diagram.foldable.push_back(node.modules[0]);
                isUnfolded = isUnfolded || unfolded.contains(node.modules[0]);
            }
        }
        for (std::size_t index = first; index <= last; ++index)
            groups[index] = isUnfolded ? index : first;
        first = last + 1;
    }
    mergeNodes(diagram, groups);
}

void omitExcess(Diagram& diagram)
{
    if (diagram.nodes.size() <= Diagram::kMostNodes)
        return;
    diagram.omittedNodes = diagram.nodes.size() - Diagram::kMostNodes;
    diagram.nodes.resize(Diagram::kMostNodes);
    std::erase_if(diagram.edges, [](const DiagramEdge& edge) { return edge.to >= Diagram::kMostNodes; });
}

} // namespace

Diagram diagramOf(const ModelFlow& flow, std::size_t level, const Resolution& resolution, const RunMarks& marks,
                  const std::set<std::size_t>& unfolded)
{
    Diagram diagram = flow.hasTrace() ? tracedLevel(flow, level, marks) : untracedLevel(flow, level, marks);
    foldBlocks(diagram, flow.tree(), resolution, unfolded);
    omitExcess(diagram);
    return diagram;
}

std::vector<EdgeCast> castsAlong(const DiagramEdge& edge, const ModelFlow& flow, const Resolution& resolution)
{
    std::vector<EdgeCast> casts;
    for (const std::size_t slot : edge.route) {
        const Step& step = flow.program().steps[flow.makerOf(slot).value()];
        if (step.operation || !flow.isFloating(slot))
            continue;
        const bool isOnEntry = step.kind == Step::Kind::Enter;
        const bool isRoot = step.module == ModuleTree::kRoot && step.caller == ModuleTree::kRoot;
        const BoundaryCasts around = castsAround(resolution, step.module, step.caller, isRoot);
        std::optional<DType> dtype = isOnEntry ? around.arguments : around.results;
        if (const BatchInput* input = isRoot && isOnEntry ? flow.inputIn(slot) : nullptr) {
            if (const auto named = resolution.inputs.find(input->name); named != resolution.inputs.end())
                dtype = named->second;
            if (dtype == input->data.dtype)
                continue;
        }
        if (dtype)
            casts.push_back({*dtype, step.module, isOnEntry});
    }
    return casts;
}

} // namespace halfwise
