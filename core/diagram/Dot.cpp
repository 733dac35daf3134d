#include "core/diagram/Dot.h"

#include <fmt/core.h>

#include <memory>
#include <mutex>

#include <gvc.h>

namespace halfwise {
namespace {

constexpr double kPointsPerInch = 72;

/// Declares an attribute with its default. Graphviz copies both texts, but some of its releases take them as mutable.
Agsym_t* declare(Agraph_t* graph, int kind, std::string name, std::string value)
{
    return agattr(graph, kind, name.data(), value.data());
}

void assign(void* object, Agsym_t* attribute, std::string value)
{
    agxset(object, attribute, value.data());
}

std::string inches(double pixels)
{
    return fmt::format("{:.4f}", pixels / kPointsPerInch);
}

} // namespace

std::optional<std::vector<DiagramCurve>> placeWithDot(std::vector<DiagramBox>& boxes, const std::vector<DotEdge>& edges)
{
    static std::mutex turn; // Graphviz keeps its state in globals
    const std::scoped_lock lock(turn);
    agseterr(AGMAX); // keeps its warnings off the terminal
    static GVC_t* const context = gvContext();

    const std::unique_ptr<Agraph_t, int (*)(Agraph_t*)> owner(agopen(std::string("level").data(), Agdirected, nullptr),
                                                              agclose);
    Agraph_t* graph = owner.get();
    declare(graph, AGRAPH, "rankdir", "LR");
    declare(graph, AGRAPH, "ranksep", inches(kColumnGap));
    declare(graph, AGRAPH, "nodesep", inches(kRowGap));
    // Nodes have only sizes, so no text of the user's reaches Graphviz, and it loads no font.
    declare(graph, AGNODE, "label", "");
    declare(graph, AGNODE, "shape", "box");
    declare(graph, AGNODE, "fixedsize", "true");
    declare(graph, AGEDGE, "dir", "none");
    declare(graph, AGEDGE, "tailport", "e");
    declare(graph, AGEDGE, "headport", "w");
    Agsym_t* width = declare(graph, AGNODE, "width", "1");
    Agsym_t* height = declare(graph, AGNODE, "height", "1");
    Agsym_t* weight = declare(graph, AGEDGE, "weight", "1");
    Agsym_t* length = declare(graph, AGEDGE, "minlen", "1");

    std::vector<Agnode_t*> nodes;
    for (const DiagramBox& box : boxes) {
        nodes.push_back(agnode(graph, std::to_string(nodes.size()).data(), 1));
        assign(nodes.back(), width, inches(box.width));
        assign(nodes.back(), height, inches(box.height));
    }
    std::vector<Agedge_t*> links;
    for (const DotEdge& edge : edges) {
        links.push_back(agedge(graph, nodes[edge.from], nodes[edge.to], nullptr, 1));
        assign(links.back(), weight, std::to_string(edge.weight));
        assign(links.back(), length, std::to_string(edge.columns + 1));
    }
    if (gvLayout(context, graph, "dot") != 0)
        return std::nullopt;

    const double top = GD_bb(graph).UR.y;
    for (std::size_t index = 0; index < boxes.size(); ++index) {
        boxes[index].left = ND_coord(nodes[index]).x - boxes[index].width / 2;
        boxes[index].top = top - ND_coord(nodes[index]).y - boxes[index].height / 2;
    }
    std::vector<DiagramCurve> curves(links.size());
    for (std::size_t index = 0; index < links.size(); ++index) {
        const splines* route = ED_spl(links[index]);
        for (std::size_t i = 0; route && route->size == 1 && i < static_cast<std::size_t>(route->list->size); ++i)
            curves[index].push_back({route->list->list[i].x, top - route->list->list[i].y});
    }
    gvFreeLayout(context, graph);
    return curves;
}

} // namespace halfwise
