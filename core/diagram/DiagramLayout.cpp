#include "core/diagram/DiagramLayout.h"

#include "core/base/Text.h"
#include "core/diagram/DisjointSets.h"
#include "core/diagram/Wrapping.h"

#include <cmath>

namespace halfwise {
namespace {

/// Graphviz's time grows faster than the number of columns that edges cross, summed over the edges. Beyond the first
/// limit the longest edges become arcs, and beyond the second the nodes stand in rows.
constexpr std::size_t kMostRoutedColumns = 1000;
constexpr std::size_t kMostColumnsInFlow = 4000;

/// How one edge gets its curve.
struct EdgeRouting {
    enum class Kind {
        Graphviz,
        Branch, ///< It leaves the curve of a longer edge from the same node.
        Joint,  ///< It meets the curve of a longer edge to the same node.
        Arc,    ///< It passes above all nodes.
    };

    Kind kind = Kind::Graphviz;
    std::size_t trunk = 0;         ///< The edge that a branch leaves, or that a joint meets.
    std::size_t columns = 0;       ///< The number of columns that the edge crosses.
    bool isInSpanningTree = false; ///< True if Graphviz needs the edge to put its nodes in their columns.
};

/// Chooses the edges that Graphviz routes. A mask that goes to each of 200 blocks would cross 20,000 columns.
class RoutingChooser
{
public:
    explicit RoutingChooser(const Diagram& diagram)
        : m_edges(diagram.edges), m_routings(m_edges.size()), m_leaving(diagram.nodes.size()),
          m_arriving(diagram.nodes.size())
    {
        for (std::size_t index = 0; index < m_edges.size(); ++index) {
            m_leaving[m_edges[index].from].push_back(index);
            m_arriving[m_edges[index].to].push_back(index);
        }
    }

    /// Returns the routing of each edge, or nothing if Graphviz would still have too many columns to cross.
    std::optional<std::vector<EdgeRouting>> choose()
    {
        countColumns();
        const std::vector<std::size_t> byLength = shortestFirst();
        DisjointSets connected(m_leaving.size());
        for (const std::size_t edge : byLength)
            m_routings[edge].isInSpanningTree = connected.unite(m_edges[edge].from, m_edges[edge].to);
        for (const std::vector<std::size_t>& edges : m_leaving)
            bundle(edges, EdgeRouting::Kind::Branch);
        for (const std::vector<std::size_t>& edges : m_arriving)
            bundle(edges, EdgeRouting::Kind::Joint);
        return turnLongestIntoArcs(byLength) <= kMostColumnsInFlow ? std::optional(std::move(m_routings))
                                                                   : std::nullopt;
    }

private:
    std::vector<std::size_t> shortestFirst() const
    {
        std::vector<std::size_t> edges(m_edges.size());
        std::iota(edges.begin(), edges.end(), 0);
        std::ranges::stable_sort(edges, {}, [&](std::size_t edge) { return m_routings[edge].columns; });
        return edges;
    }

    /// Gives each node the latest column before its readers, or the earliest if more edges arrive than leave.
    void countColumns()
    {
        std::vector<std::size_t> columns(m_leaving.size());
        for (std::size_t node = 0; node < columns.size(); ++node) {
            for (const std::size_t edge : m_arriving[node])
                columns[node] = std::max(columns[node], columns[m_edges[edge].from] + 1);
        }
        for (std::size_t node = columns.size(); node-- > 0;) {
            if (m_leaving[node].empty() || m_leaving[node].size() < m_arriving[node].size())
                continue;
            columns[node] = SIZE_MAX;
            for (const std::size_t edge : m_leaving[node])
                columns[node] = std::min(columns[node], columns[m_edges[edge].to] - 1);
        }
        for (std::size_t edge = 0; edge < m_edges.size(); ++edge)
            m_routings[edge].columns = columns[m_edges[edge].to] - columns[m_edges[edge].from] - 1;
    }

    /// Makes the long edges among those of one node share the curve of the longest, which passes their other ends.
    void bundle(std::vector<std::size_t> edges, EdgeRouting::Kind kind)
    {
        std::erase_if(edges, [&](std::size_t edge) { return m_routings[edge].kind != EdgeRouting::Kind::Graphviz; });
        if (edges.empty())
            return;
        const std::size_t longest = std::ranges::max(edges, {}, [&](auto edge) { return m_routings[edge].columns; });
        for (const std::size_t index : edges) {
            EdgeRouting& routing = m_routings[index];
            if (routing.columns > 0 && routing.columns < m_routings[longest].columns && !routing.isInSpanningTree &&
                m_edges[index].isOnPath == m_edges[longest].isOnPath && !m_trunks.contains(index)) {
                routing.kind = kind;
                routing.trunk = longest;
                m_trunks.insert(longest);
            }
        }
    }

    /// Turns the longest edges into arcs while too many columns are crossed, and returns how many the rest cross.
    std::size_t turnLongestIntoArcs(const std::vector<std::size_t>& byLength)
    {
        std::size_t crossed = 0;
        for (const std::size_t edge : byLength) {
            EdgeRouting& routing = m_routings[edge];
            if (routing.kind != EdgeRouting::Kind::Graphviz)
                continue;
            if (!routing.isInSpanningTree && crossed + routing.columns > kMostRoutedColumns)
                routing.kind = EdgeRouting::Kind::Arc;
            else
                crossed += routing.columns;
        }
        return crossed;
    }

    const std::vector<DiagramEdge>& m_edges;
    std::vector<EdgeRouting> m_routings;
    std::vector<std::vector<std::size_t>> m_leaving;  ///< The edges from each node.
    std::vector<std::vector<std::size_t>> m_arriving; ///< The edges to each node.
    std::set<std::size_t> m_trunks;
};

/// Returns a curve that leaves and arrives horizontally.
DiagramCurve bendBetween(DiagramPoint from, DiagramPoint to)
{
    const double middle = std::midpoint(from.x, to.x);
    return {from, {middle, from.y}, {middle, to.y}, to};
}

DiagramCurve arcBetween(DiagramPoint from, DiagramPoint to, double y)
{
    DiagramCurve curve = bendBetween(from, {from.x + kColumnGap, y});
    const DiagramCurve descent = bendBetween({to.x - kColumnGap, y}, to);
    curve.insert(curve.end(), {curve.back(), descent[0]});
    curve.insert(curve.end(), descent.begin(), descent.end());
    return curve;
}

/// Returns the point at which a curve that runs from left to right passes `x`.
DiagramPoint pointAtX(const DiagramCurve& curve, double x)
{
    std::size_t first = 0;
    while (first + 4 < curve.size() && curve[first + 3].x < x)
        first += 3;
    const auto at = [&](double t, double DiagramPoint::*axis) {
        const double s = 1 - t;
        return s * s * s * curve[first].*axis + 3 * s * s * t * curve[first + 1].*axis +
               3 * s * t * t * curve[first + 2].*axis + t * t * t * curve[first + 3].*axis;
    };
    double t = 0.5;
    for (double step = 0.25; step > 1e-6; step /= 2)
        t += at(t, &DiagramPoint::x) < x ? step : -step;
    return {at(t, &DiagramPoint::x), at(t, &DiagramPoint::y)};
}

/// Gives a curve to each edge that Graphviz has not routed, and makes the others meet their nodes exactly.
void completeCurves(const Diagram& diagram, const std::vector<EdgeRouting>& routings, DiagramLayout& layout)
{
    using enum EdgeRouting::Kind;
    for (std::size_t index = 0; index < routings.size(); ++index) {
        const DiagramPoint from = layout.boxes[diagram.edges[index].from].outlet();
        const DiagramPoint to = layout.boxes[diagram.edges[index].to].inlet();
        DiagramCurve& curve = layout.curves[index];
        if (routings[index].kind == Arc)
            curve = arcBetween(from, to, -kRowGap * std::log2(2.0 + static_cast<double>(routings[index].columns)));
        else if (curve.empty())
            curve = bendBetween(from, to);
        curve.front() = from;
        curve.back() = to;
    }
    for (std::size_t index = 0; index < routings.size(); ++index) {
        const DiagramCurve& trunk = layout.curves[routings[index].trunk];
        DiagramCurve& curve = layout.curves[index];
        if (routings[index].kind == Branch)
            curve = bendBetween(pointAtX(trunk, curve.back().x - kColumnGap), curve.back());
        else if (routings[index].kind == Joint)
            curve = bendBetween(curve.front(), pointAtX(trunk, curve.front().x + kColumnGap));
    }
}

/// Puts each edge's Headroom above its curve: near its start, and where it cannot be taken for that of another edge.
class LabelPlacer
{
public:
    LabelPlacer(const Diagram& diagram, DiagramLayout& layout) : m_edges(diagram.edges), m_layout(layout)
    {
        for (const DiagramEdge& edge : m_edges)
            m_texts.push_back(edge.figures.headroom ? headroomText(*edge.figures.headroom) : "");
    }

    void place()
    {
        std::set<std::pair<std::size_t, std::string_view>> labelled; // by the node that the edge leaves
        for (const bool isOnPath : {true, false}) {
            for (std::size_t edge = 0; edge < m_edges.size(); ++edge) {
                if (m_edges[edge].isOnPath != isOnPath || m_texts[edge].empty() ||
                    labelled.contains({m_edges[edge].from, m_texts[edge]}))
                    continue;
                if (const std::optional<DiagramBox> label = bestPlaceFor(edge)) {
                    m_layout.labels[edge] = *label;
                    labelled.emplace(m_edges[edge].from, m_texts[edge]);
                }
            }
        }
    }

private:
    static constexpr double kWidth = kColumnGap - 12;
    static constexpr double kHeight = 14;
    static constexpr double kLift = 5; ///< From the curve to the label's lower side.

    /// Returns the places that a curve's label may take, the best first.
    static std::vector<DiagramBox> placesAlong(const DiagramCurve& curve)
    {
        constexpr std::size_t kMostPlaces = 16;
        constexpr double kStackDepth = 7; // the cards of a fold reach beyond its box
        std::vector<DiagramBox> places;
        const auto add = [&](double x, double y) {
            places.push_back({x - kWidth / 2, y - kLift - kHeight, kWidth, kHeight});
        };
        const double first = curve.front().x + kStackDepth + kWidth / 2;
        if (pointAtX(curve, first).y > curve.front().y) // the name of a cast stands beneath the curve's start
            add(first, curve.front().y);
        for (double x = first; x <= curve.back().x && places.size() < kMostPlaces; x += kWidth / 2)
            add(x, pointAtX(curve, x).y);
        return places;
    }

    std::optional<DiagramBox> bestPlaceFor(std::size_t edge) const
    {
        std::optional<DiagramBox> best;
        std::size_t fewest = SIZE_MAX;
        for (const DiagramBox& label : placesAlong(m_layout.curves[edge])) {
            const auto isInTheWay = [&](const DiagramBox& box) { return box.overlaps(label); };
            if (std::ranges::any_of(m_layout.boxes, isInTheWay) ||
                std::ranges::any_of(m_layout.labels, [&](const auto& other) { return isInTheWay(other.second); }))
                continue;
            if (const std::size_t rivals = rivalsAt(label, edge); rivals < fewest) {
                fewest = rivals;
                best = label;
            }
            if (fewest == 0)
                break;
        }
        return best;
    }

    /// Counts the edges with another figure that pass through a label, or as close beneath it as its own.
    std::size_t rivalsAt(const DiagramBox& label, std::size_t edge) const
    {
        const double x = label.left + kWidth / 2;
        std::size_t rivals = 0;
        for (std::size_t other = 0; other < m_edges.size(); ++other) {
            const DiagramCurve& curve = m_layout.curves[other];
            if (x < curve.front().x || x > curve.back().x || m_texts[other] == m_texts[edge])
                continue;
            const double y = pointAtX(curve, x).y;
            rivals += y > label.top && y < label.top + kHeight + 2 * kLift ? 1 : 0;
        }
        return rivals;
    }

    const std::vector<DiagramEdge>& m_edges;
    DiagramLayout& m_layout;
    std::vector<std::string> m_texts;
};

/// Keeps the main line straight: the lit path, and the edge from one node to the next.
int weightOf(const Diagram& diagram, const DiagramEdge& edge, const EdgeRouting& routing)
{
    const auto isModule = [&](std::size_t node) { return diagram.nodes[node].kind == DiagramNode::Kind::Module; };
    if (routing.columns > 0)
        return 1;
    return edge.isOnPath ? 16 : isModule(edge.from) && isModule(edge.to) ? 8 : 4;
}

DiagramLayout inRows(std::vector<DiagramBox> boxes, double rowWidth, DiagramLayout::Form form)
{
    DiagramBox cell;
    for (const DiagramBox& box : boxes)
        cell = {0, 0, std::max(cell.width, box.width), std::max(cell.height, box.height)};
    for (DiagramBox& box : boxes) {
        if (cell.left > 0 && cell.left + cell.width > rowWidth)
            cell = {0, cell.top + cell.height + 2 * kRowGap, cell.width, cell.height};
        box = {cell.left, cell.top + (cell.height - box.height) / 2, cell.width, box.height};
        cell.left += cell.width + kColumnGap;
    }
    return {form, std::move(boxes)};
}

} // namespace

DiagramLayout layOut(const Diagram& diagram, std::vector<DiagramBox> sizes, const DiagramBox& room)
{
    using enum DiagramLayout::Form;
    if (diagram.edges.empty())
        return inRows(std::move(sizes), room.width, Rows);
    const auto routings =
        diagram.nodes.size() <= DiagramLayout::kMostConnectedNodes ? RoutingChooser(diagram).choose() : std::nullopt;
    if (!routings)
        return inRows(std::move(sizes), room.width, TooLarge);

    std::vector<std::size_t> routed;
    std::vector<DotEdge> edges;
    for (std::size_t index = 0; index < diagram.edges.size(); ++index) {
        if (const DiagramEdge& edge = diagram.edges[index]; (*routings)[index].kind == EdgeRouting::Kind::Graphviz) {
            routed.push_back(index);
            edges.push_back(
                {edge.from, edge.to, (*routings)[index].columns, weightOf(diagram, edge, (*routings)[index])});
        }
    }
    std::optional<std::vector<DiagramCurve>> curves = placeWithDot(sizes, edges);
    if (!curves)
        return inRows(std::move(sizes), room.width, NoGraphviz);
    DiagramLayout layout{Flow, std::move(sizes), std::vector<DiagramCurve>(diagram.edges.size())};
    for (std::size_t index = 0; index < routed.size(); ++index)
        layout.curves[routed[index]] = std::move((*curves)[index]);
    completeCurves(diagram, *routings, layout);
    LabelPlacer(diagram, layout).place();
    if (diagram.nodes.size() <= DiagramLayout::kMostWrappedNodes)
        wrapToFit(diagram, layout, room);
    return layout;
}

} // namespace halfwise
