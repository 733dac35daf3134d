#include "core/diagram/TracedLevel.h"

#include "core/diagram/DisjointSets.h"
#include "core/graph/Program.h"
#include "core/numeric/OperatorTraits.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace halfwise {
namespace {

using NodeKind = DiagramNode::Kind;

/// Returns whether an operator gives its operand's values in another shape or dtype, or a part of them.
bool onlyReshapes(std::string_view name)
{
    static const std::set<std::string_view> names{
        "alias",  "chunk",   "clone",   "contiguous", "detach",           "expand",   "expand_as", "flatten",
        "narrow", "permute", "reshape", "select",     "split_with_sizes", "slice",    "split",     "squeeze",
        "t",      "unbind",  "movedim", "transpose",  "unflatten",        "swapaxes", "unsqueeze"};
    const OperatorTraits traits = OperatorTraits::of(name);
    return names.contains(name) || traits.needsFittingStrides || traits.casts;
}

/// Returns whether an operator takes only the shape or the dtype of its operands.
bool ignoresValues(std::string_view name)
{
    return name.starts_with("sym_") || name.starts_with("new_") || name.ends_with("_like");
}

/// Follows the values through one call, and gives a node to each call and operation in it.
class LevelWalker
{
public:
    LevelWalker(const ModelFlow& flow, std::size_t level, const RunMarks& marks)
        : m_flow(flow), m_program(flow.program()), m_marks(marks), m_diagram{level, marks.callToShow(flow, level)}
    {
    }

    Diagram walk()
    {
        const bool isRoot = m_diagram.level == ModuleTree::kRoot;
        const ModelFlow::CallSteps call = isRoot ? ModelFlow::CallSteps{0, m_program.steps.size()}
                                                 : m_flow.callsOf(m_diagram.level).at(m_diagram.call);
        m_first = call.entry;
        for (std::size_t index = call.entry; index < call.exit; ++index) {
            const Step& step = m_program.steps[index];
            if (step.operation) {
                addOperation(index);
            } else if ((!isRoot && index == call.entry) || step.module == ModuleTree::kRoot ||
                       m_flow.isContainer(step.module)) {
                passBoundary(index);
            } else {
                addCall(index);
                index = m_flow.exitOf(index);
            }
        }
        isRoot ? addModelOutputs() : addResults(call.exit);
        return std::move(m_diagram);
    }

private:
    /// The node that a value comes from, and its `DiagramEdge::route` so far.
    struct Source {
        std::size_t node;
        std::vector<std::size_t> route;

        Source movedTo(std::size_t slot) const
        {
            Source moved = *this;
            moved.route.push_back(slot);
            return moved;
        }
    };

    std::size_t addNode(DiagramNode node)
    {
        m_diagram.nodes.push_back(std::move(node));
        return m_diagram.nodes.size() - 1;
    }

    /// Returns the source of a slot's value, or null if it does not depend on the level's inputs or on any module.
    const Source* sourceOf(std::size_t slot)
    {
        if (const auto known = m_sources.find(slot); known != m_sources.end())
            return &known->second;
        const std::optional<std::size_t> maker = m_flow.makerOf(slot);
        const BatchInput* input = m_flow.inputIn(slot);
        const std::optional<std::size_t> firstMaker = m_flow.makerOf(m_flow.firstSlotOf(slot));
        if (maker >= m_first || (!input && !firstMaker))
            return nullptr;
        DiagramNode node{NodeKind::Input};
        if (input) {
            node.name = input->name.empty() ? "target" : input->name;
            node.holdsCause = m_diagram.level == m_marks.cause() && m_marks.blamesInput(input->name);
        } else {
            node.maker = m_program.steps[*firstMaker].module;
        }
        return &(m_sources[slot] = {addNode(std::move(node))});
    }

    /// Notes that the next node reads a slot. `crossed` holds the value behind that node's boundary, if it has one.
    void read(std::size_t slot, std::optional<std::size_t> crossed = {})
    {
        const Source* source = sourceOf(slot);
        if (!source)
            return;
        DiagramEdge edge{source->node, 0, slot, source->route, m_marks.isOnPath(slot), m_marks.ofValue(slot)};
        if (crossed)
            edge.route.push_back(*crossed);
        for (const std::size_t stop : edge.route) {
            if (const RunMarks::ValueFigures figures = m_marks.ofValue(stop); figures.isTighterThan(edge.figures))
                edge.figures = figures;
        }
        m_reads.push_back(std::move(edge));
    }

    std::size_t addReader(DiagramNode node)
    {
        const std::size_t index = addNode(std::move(node));
        std::stable_partition(m_reads.begin(), m_reads.end(),
                              [&](const DiagramEdge& edge) { return m_flow.isFloating(edge.slot); });
        for (DiagramEdge& edge : std::exchange(m_reads, {})) {
            edge.to = index;
            m_diagram.edges.push_back(std::move(edge));
        }
        return index;
    }

    bool carriesOverflow(std::size_t first, std::size_t last) const
    {
        return m_marks.path() == RunMarks::Path::Overflows && m_marks.carries(first, last);
    }

    void passBoundary(std::size_t index)
    {
        const Step& step = m_program.steps[index];
        for (std::size_t i = 0; i < step.operands.size(); ++i) {
            if (const Source* source = sourceOf(step.operands[i]))
                m_sources[step.results[i]] = source->movedTo(step.results[i]);
        }
    }

    void addOperation(std::size_t index)
    {
        const Step& step = m_program.steps[index];
        const std::string_view name = m_flow.operatorAt(index);
        const bool isCause = m_marks.causeStep() == index;
        const bool isCauseOrOverflow = isCause || m_marks.overflowsAt(index);
        if (!isCauseOrOverflow && (step.operation->guard || ignoresValues(name)))
            return;
        if (!isCauseOrOverflow && onlyReshapes(name) && !step.operands.empty()) {
            const Source* source = sourceOf(step.operands[0]);
            for (const std::size_t slot : step.results) {
                m_viewed[slot] = step.operands[0];
                if (source)
                    m_sources[slot] = source->movedTo(slot);
            }
            return;
        }
        for (const std::size_t slot : step.operands)
            read(slot);
        if (m_reads.empty() && !isCauseOrOverflow)
            return;
        const std::size_t node =
            addReader({.kind = NodeKind::Operations,
                       .modules = step.call == 0 ? std::vector<std::size_t>() : std::vector{step.module},
                       .steps = {index},
                       .figures = m_marks.ofStep(index),
                       .holdsCause = isCause,
                       .carriesOverflow = carriesOverflow(index, index)});
        for (const std::size_t slot : step.results)
            m_sources[slot] = {node, {slot}};
        if (name.ends_with('_') && !step.operands.empty())
            overwrite(step.operands[0], {node, step.results});
    }

    /// Makes an operation in place the source of its operand, and of every tensor that the operand is a view of.
    void overwrite(std::size_t slot, const Source& source)
    {
        m_sources[slot] = source;
        if (const auto base = m_viewed.find(slot); base != m_viewed.end())
            overwrite(base->second, source);
    }

    void addCall(std::size_t entry)
    {
        const std::size_t exit = m_flow.exitOf(entry);
        const std::size_t module = m_program.steps[entry].module;
        // A value may bypass the arguments and the results, as through an attribute, so every step counts.
        for (std::size_t index = entry; index <= exit; ++index) {
            const Step& step = m_program.steps[index];
            for (std::size_t i = 0; i < step.operands.size(); ++i) {
                if (m_flow.makerOf(step.operands[i]) < entry && (step.operation || m_flow.isRead(step.results[i])))
                    read(step.operands[i], index == entry ? std::optional(step.results[i]) : std::nullopt);
            }
        }
        const std::optional<std::size_t> causeStep = m_marks.causeStep();
        const std::size_t node =
            addReader({.modules = {module},
                       .figures = m_marks.ofCall(m_flow, module, {entry, exit}),
                       .holdsCause = causeStep ? entry <= causeStep && causeStep <= exit
                                               : m_marks.cause() && m_flow.tree().isWithin(*m_marks.cause(), module),
                       .carriesOverflow = carriesOverflow(entry, exit)});
        for (std::size_t index = entry; index <= exit; ++index) {
            for (const std::size_t slot : m_program.steps[index].results)
                m_sources[slot] = {node, index == exit ? std::vector{slot} : std::vector<std::size_t>()};
        }
    }

    void addResults(std::size_t exit)
    {
        const Step& step = m_program.steps[exit];
        for (std::size_t i = 0; i < step.operands.size(); ++i)
            read(step.operands[i], step.results[i]);
        if (!m_reads.empty())
            addReader({.kind = NodeKind::Output, .name = "output"});
    }

    /// Gives a node to each key of the model's result, however many tensors lie beneath that key.
    void addModelOutputs()
    {
        std::map<std::string, std::vector<std::size_t>> outputs;
        for (std::size_t index = 0; index < m_program.outputs.size(); ++index) {
            const std::string& name = m_program.outputNames.at(index);
            const std::string key = name.substr(0, name.find('.'));
            const bool isPosition = key.find_first_not_of("0123456789") == std::string::npos;
            outputs[isPosition ? "output" : key].push_back(m_program.outputs[index]);
        }
        if (m_program.loss && std::ranges::count(m_program.outputs, *m_program.loss) == 0)
            outputs["loss"].push_back(*m_program.loss);
        for (const auto& [name, slots] : outputs) {
            for (const std::size_t slot : slots)
                read(slot);
            if (!m_reads.empty())
                addReader({.kind = NodeKind::Output, .name = name});
        }
    }

    const ModelFlow& m_flow;
    const Program& m_program;
    const RunMarks& m_marks;
    Diagram m_diagram;
    std::size_t m_first = 0;                               ///< The level's first step.
    std::unordered_map<std::size_t, Source> m_sources;     ///< By slot.
    std::unordered_map<std::size_t, std::size_t> m_viewed; ///< The slot that each reshaped value came from.
    std::vector<DiagramEdge> m_reads;                      ///< The edges into the next node.
};

bool isCauseOrOverflow(const DiagramNode& operations)
{
    return operations.holdsCause || operations.figures.headroom == 0;
}

/// Removes the operations and the inputs that lead to no module and no output, such as those behind a guard.
void removeDeadEnds(Diagram& diagram)
{
    std::vector<std::optional<std::size_t>> kept(diagram.nodes.size());
    for (std::size_t index = 0; index < kept.size(); ++index) {
        const DiagramNode& node = diagram.nodes[index];
        if (node.kind == NodeKind::Module || node.kind == NodeKind::Output || isCauseOrOverflow(node))
            kept[index] = index;
    }
    for (auto edge = diagram.edges.rbegin(); edge != diagram.edges.rend(); ++edge) { // they are sorted by their ends
        if (kept[edge->to])
            kept[edge->from] = edge->from;
    }
    mergeNodes(diagram, kept);
}

/// Puts the inputs first, and numbers those without a name.
void listInputsFirst(Diagram& diagram)
{
    std::vector<std::size_t> order(diagram.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](auto node) { return diagram.nodes[node].kind == NodeKind::Input; });
    const auto isUnnamed = [](const DiagramNode& node) { return node.kind == NodeKind::Input && node.name.empty(); };
    const bool hasSeveral = std::ranges::count_if(diagram.nodes, isUnnamed) > 1;
    std::vector<DiagramNode> nodes;
    std::vector<std::size_t> places(order.size());
    for (int unnamed = 0; const std::size_t index : order) {
        places[index] = nodes.size();
        if (DiagramNode& node = nodes.emplace_back(std::move(diagram.nodes[index])); isUnnamed(node))
            node.name = hasSeveral ? fmt::format("input {}", ++unnamed) : "input";
    }
    diagram.nodes = std::move(nodes);
    for (DiagramEdge& edge : diagram.edges)
        std::tie(edge.from, edge.to) = std::pair(places[edge.from], places[edge.to]);
}

/// Merges the connected operations between two module calls. A level without calls keeps a node for each source line,
/// or for each operation if it has few.
void groupOperations(Diagram& diagram, const Program& program)
{
    const std::vector<DiagramNode>& nodes = diagram.nodes;
    const bool hasCalls = std::ranges::count(nodes, NodeKind::Module, &DiagramNode::kind) > 0;
    constexpr std::size_t kFewNodes = 10;
    if (!hasCalls && nodes.size() <= kFewNodes)
        return;
    const auto mayJoin = [](const DiagramNode& node) {
        return node.kind == NodeKind::Operations && !isCauseOrOverflow(node);
    };
    const auto lineOf = [&](std::size_t node) { return program.steps[nodes[node].steps[0]].source; };
    // A group stays within a stretch of neighbours, so that no value can leave it and come back.
    std::vector<std::size_t> stretches(nodes.size());
    for (std::size_t index = 1; index < nodes.size(); ++index) {
        const bool continues = mayJoin(nodes[index]) && mayJoin(nodes[index - 1]) &&
                               nodes[index].modules == nodes[index - 1].modules &&
                               (hasCalls || lineOf(index) == lineOf(index - 1));
        stretches[index] = continues ? stretches[index - 1] : index;
    }
    DisjointSets connected(nodes.size());
    for (const DiagramEdge& edge : diagram.edges) {
        if (stretches[edge.from] == stretches[edge.to])
            connected.unite(edge.from, edge.to);
    }
    std::vector<std::optional<std::size_t>> groups;
    for (std::size_t index = 0; index < nodes.size(); ++index)
        groups.emplace_back(connected.rootOf(index));
    mergeNodes(diagram, groups);
}

} // namespace

Diagram tracedLevel(const ModelFlow& flow, std::size_t level, const RunMarks& marks)
{
    Diagram diagram = LevelWalker(flow, level, marks).walk();
    removeDeadEnds(diagram);
    listInputsFirst(diagram);
    groupOperations(diagram, flow.program());
    return diagram;
}

void mergeNodes(Diagram& diagram, const std::vector<std::optional<std::size_t>>& groups)
{
    std::vector<DiagramNode> nodes;
    std::vector<std::optional<std::size_t>> places(groups.size());
    for (std::size_t index = 0; index < groups.size(); ++index) {
        DiagramNode& node = diagram.nodes[index];
        if (groups[index] == index) {
            places[index] = nodes.size();
            nodes.push_back(std::move(node));
        } else if (groups[index]) {
            places[index] = places[*groups[index]];
            DiagramNode& group = nodes[*places[index]];
            group.steps.insert(group.steps.end(), node.steps.begin(), node.steps.end());
            group.carriesOverflow = group.carriesOverflow || node.carriesOverflow;
            group.figures.addRange(node.figures);
            if (node.kind == group.kind)
                group.figures.otherDTypes.merge(node.figures.otherDTypes);
            if (node.kind == NodeKind::Module)
                group.modules.push_back(node.modules[0]);
        }
    }
    diagram.nodes = std::move(nodes);

    std::map<std::pair<std::size_t, std::size_t>, std::size_t> known;
    for (DiagramEdge& edge : std::exchange(diagram.edges, {})) {
        if (!places[edge.from] || !places[edge.to] || places[edge.from] == places[edge.to])
            continue;
        std::tie(edge.from, edge.to) = std::pair(*places[edge.from], *places[edge.to]);
        const auto [place, isNew] = known.try_emplace({edge.from, edge.to}, diagram.edges.size());
        if (isNew)
            diagram.edges.push_back(std::move(edge));
        else if (DiagramEdge& kept = diagram.edges[place->second];
                 edge.isOnPath == kept.isOnPath ? edge.figures.isTighterThan(kept.figures) : edge.isOnPath)
            kept = std::move(edge);
    }
}

} // namespace halfwise
