#include "core/diagram/Wrapping.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr double kLineGap = 3 * kRowGap;

/// One line of a wrapped flow, in the places that it has before wrapping.
struct FlowLine {
    double left = 0;
    std::optional<std::size_t> entry; ///< The edge from the line before.
    double top = HUGE_VAL;
    double bottom = -HUGE_VAL;
    double drop = 0; ///< How far the line moves down.
};

/// Returns the edges at which a flow may break, by the left side of the node that they lead to.
std::map<double, std::size_t> breaksIn(const Diagram& diagram, const std::vector<DiagramBox>& boxes)
{
    std::map<double, std::size_t> breaks;
    for (std::size_t index = 0; index < diagram.edges.size(); ++index) {
        const DiagramEdge& edge = diagram.edges[index];
        const double from = boxes[edge.from].outlet().x;
        const double to = boxes[edge.to].left;
        const auto crosses = [&](const DiagramEdge& other) {
            return boxes[other.from].left < to && boxes[other.to].left >= to;
        };
        const auto isInTheWay = [&](const DiagramBox& box) { return box.left < to && box.outlet().x > from; };
        if (!edge.isOnPath && diagram.nodes[edge.to].kind != DiagramNode::Kind::Output &&
            std::ranges::none_of(boxes, isInTheWay) && std::ranges::count_if(diagram.edges, crosses) == 1)
            breaks[to] = index;
    }
    return breaks;
}

/// Returns the fewest lines of that width, or none if the flow cannot be broken so.
std::vector<FlowLine> linesOfWidth(const Diagram& diagram, const std::vector<DiagramBox>& boxes, double width)
{
    const std::map<double, std::size_t> breaks = breaksIn(diagram, boxes);
    const double right = std::ranges::max(boxes, {}, [](const DiagramBox& box) { return box.outlet().x; }).outlet().x;
    std::vector<FlowLine> lines{{std::ranges::min(boxes, {}, &DiagramBox::left).left}};
    constexpr double kTolerableExcess = 1.25; // a slightly smaller picture reads better than a stub of a second line
    if (right - lines[0].left <= width * kTolerableExcess)
        return lines;
    while (right - lines.back().left > width) {
        auto last = breaks.upper_bound(lines.back().left + width + kColumnGap);
        if (last == breaks.begin() || (--last)->first <= lines.back().left)
            return {};
        lines.push_back({last->first, last->second});
    }
    return lines;
}

DiagramCurve windBack(DiagramPoint from, DiagramPoint to, double y)
{
    constexpr double kTurn = kColumnGap * 0.8;
    const DiagramPoint first{from.x, y};
    const DiagramPoint second{to.x, y};
    return {from,   {from.x + kTurn, from.y}, {from.x + kTurn, y},  first, first, second,
            second, {to.x - kTurn, y},        {to.x - kTurn, to.y}, to};
}

} // namespace

void wrapToFit(const Diagram& diagram, DiagramLayout& layout, const DiagramBox& room)
{
    std::vector<FlowLine> lines = linesOfWidth(diagram, layout.boxes, room.width - kRowGap);
    if (lines.size() < 2)
        return;
    const auto lineOf = [&](std::size_t node) -> FlowLine& {
        return *(std::ranges::upper_bound(lines, layout.boxes[node].left, {}, &FlowLine::left) - 1);
    };
    const auto extend = [](FlowLine& line, double y) {
        line.top = std::min(line.top, y);
        line.bottom = std::max(line.bottom, y);
    };
    for (std::size_t node = 0; node < layout.boxes.size(); ++node) {
        extend(lineOf(node), layout.boxes[node].top);
        extend(lineOf(node), layout.boxes[node].top + layout.boxes[node].height);
    }
    for (std::size_t edge = 0; edge < layout.curves.size(); ++edge) {
        for (const DiagramPoint& point : layout.curves[edge])
            extend(lineOf(diagram.edges[edge].from), point.y);
    }
    double height = -kLineGap;
    for (FlowLine& line : lines) {
        line.drop = height + kLineGap - line.top;
        height = line.bottom + line.drop;
    }
    if (height > room.height)
        return;

    for (std::size_t edge = 0; edge < layout.curves.size(); ++edge) {
        const FlowLine& line = lineOf(diagram.edges[edge].from);
        for (DiagramPoint& point : layout.curves[edge])
            point = {point.x - line.left, point.y + line.drop};
    }
    for (auto& [edge, label] : layout.labels) {
        const FlowLine& line = lineOf(diagram.edges[edge].from);
        label.left -= line.left;
        label.top += line.drop;
    }
    for (std::size_t node = 0; node < layout.boxes.size(); ++node) {
        const FlowLine& line = lineOf(node);
        layout.boxes[node].left -= line.left;
        layout.boxes[node].top += line.drop;
    }
    for (const FlowLine& line : std::span(lines).subspan(1)) {
        const DiagramEdge& edge = diagram.edges[*line.entry];
        layout.curves[*line.entry] = windBack(layout.boxes[edge.from].outlet(), layout.boxes[edge.to].inlet(),
                                              line.top + line.drop - kLineGap / 2);
    }
}

} // namespace halfwise
