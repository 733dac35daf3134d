#include "app/gui/graph/NodeCaption.h"

#include "app/gui/state/QtText.h"
#include "app/gui/state/plan/PlanState.h"
#include "app/gui/widgets/FigureMarks.h"
#include "core/numeric/OperatorTraits.h"
#include "core/report/ModuleSummary.h"
#include "core/report/findings/Verdict.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

/// Returns whether the modules of a fold are calls of a single module.
bool repeatsOneModule(const DiagramNode& node)
{
    return node.modules.front() == node.modules.back();
}

/// Returns " → fp16" for a node that computed in fp16 and has another dtype, or else "".
QString arrowToOtherDTypes(const DiagramNode& node, const std::string& own)
{
    QStringList names;
    for (const DType dtype : node.figures.otherDTypes) {
        if (dtypeName(dtype) != own)
            names += qt(dtypeName(dtype));
    }
    return names.isEmpty() ? QString() : " → " + names.join(", ");
}

std::string describeFigures(std::optional<double> peak, std::optional<double> headroom)
{
    std::vector<std::string> parts;
    if (peak)
        parts.push_back("Peak " + peakText(peak, headroom));
    if (headroom)
        parts.push_back("Headroom " + headroomText(*headroom));
    return fmt::format("{}", fmt::join(parts, ", "));
}

} // namespace

std::string pathFrom(const ModuleTree& tree, std::size_t outer, std::size_t module)
{
    const std::string_view path = tree.modules()[module].path;
    const bool isBeneath = outer != ModuleTree::kRoot && module != outer && tree.isWithin(module, outer);
    return moduleLabel(path.substr(isBeneath ? tree.modules()[outer].path.size() + 1 : 0));
}

std::vector<Item> itemsOf(const DiagramNode& node)
{
    std::vector<Item> items;
    for (const std::size_t module : node.modules) {
        const Item item{node.kind == DiagramNode::Kind::Module ? Item::Kind::Module : Item::Kind::OwnCode, module};
        if (items.empty() || items.back() != item)
            items.push_back(item);
    }
    return items;
}

std::vector<NodeCaption> CaptionWriter::captions() const
{
    std::vector<NodeCaption> captions;
    for (const DiagramNode& node : m_diagram.nodes)
        captions.push_back(captionOf(node));
    for (const DiagramEdge& edge : m_diagram.edges) {
        const std::vector<EdgeCast> casts = castsAlong(edge, m_flow, m_plan.resolution());
        if (casts.empty())
            continue;
        // The level's own boundary is the other way round: its entry comes first, and its exit last.
        const bool isAtStart = casts[0].isOnEntry == (casts[0].module == m_diagram.level);
        if (casts.size() > 1 || isAtStart)
            captions[edge.from].castOut = casts.front().dtype;
        if (casts.size() > 1 || !isAtStart)
            captions[edge.to].castIn = casts.back().dtype;
    }
    return captions;
}

NodeCaption CaptionWriter::captionOf(const DiagramNode& node) const
{
    NodeCaption caption{qt(titleOf(node))};
    if (node.kind == DiagramNode::Kind::Operations) {
        if (!node.modules.empty() &&
            std::ranges::any_of(node.steps, [&](std::size_t step) { return m_flow.makesFloats(step); }))
            caption.precision = dtypeName(m_plan.resolution().dtypeOf(node.modules[0]));
        caption.precisionText = qt(caption.precision) + arrowToOtherDTypes(node, caption.precision);
        if (node.steps.size() > 1)
            caption.subtitle = tr("%1 operations").arg(node.steps.size());
    } else if (node.kind == DiagramNode::Kind::Module) {
        caption.subtitle = qt(printable(m_flow.tree().kindOf(node.modules[0])));
        if (const std::size_t calls = m_flow.callsOf(node.modules[0]).size(); calls > 1 && !node.isFold())
            caption.subtitle += tr(", one of %1 calls").arg(calls); // so its figures may differ from the tree's
        addPrecision(node, caption);
        if (node.holdsCause && m_marks.cause() != node.modules[0])
            caption.causePlace = qt(pathFrom(m_flow.tree(), node.modules[0], m_marks.cause().value()));
    } else if (node.maker) {
        std::size_t shared = m_diagram.level;
        while (!m_flow.tree().isWithin(*node.maker, shared))
            shared = m_flow.tree().modules()[shared].parent;
        caption.subtitle = tr("from %1").arg(qt(pathFrom(m_flow.tree(), shared, *node.maker)));
    }
    return caption;
}

void CaptionWriter::addPrecision(const DiagramNode& node, NodeCaption& caption) const
{
    const std::size_t module = node.modules[0];
    const Totals totals = totalsOf(node);
    const Mixture mixture = Mixture::of(m_flow.tree(), m_plan, module, totals);
    caption.precision = mixture.name;
    caption.precisionText = qt(mixture.name);
    caption.shares = mixture.shares;
    if (mixture.shares.empty())
        caption.size = totals.values > 0 ? qt(formatBytes(totals.allBytes())) : QString();
    else
        caption.precisionText += tr(", mixed");
    // With no graph a module is only its tensors, and has no code whose dtype could differ from theirs.
    if (const DType own = m_plan.resolution().dtypeOf(module);
        m_flow.tree().checkpoint().hasGraph && !mixture.shares.empty() && dtypeName(own) != mixture.name)
        caption.ownDType = own;
    if (m_plan.current().autocast && m_plan.uniformAutocast(module) == false)
        caption.precisionText += tr(", no autocast");
    else if (m_plan.current().autocast)
        caption.precisionText += arrowToOtherDTypes(node, caption.precision);
}

std::string CaptionWriter::titleOf(const DiagramNode& node) const
{
    if (node.kind == DiagramNode::Kind::Operations) {
        const auto nameAt = [&](std::size_t step) { return m_flow.operatorAt(step); };
        const auto product = std::ranges::find_if(
            node.steps, [&](std::size_t step) { return OperatorTraits::of(nameAt(step)).accumulatesWide; });
        return printable(nameAt(product != node.steps.end() ? *product : node.steps.back()));
    }
    if (node.kind != DiagramNode::Kind::Module)
        return printable(node.name);
    const std::string first = pathFrom(m_flow.tree(), m_diagram.level, node.modules[0]);
    if (!node.isFold())
        return first;
    if (repeatsOneModule(node))
        return fmt::format("{} ×{}", first, node.modules.size());
    const std::string& last = m_flow.tree().modules()[node.modules.back()].path;
    return fmt::format("{}–{} ×{}", first, last.substr(last.find_last_not_of("0123456789") + 1), node.modules.size());
}

Totals CaptionWriter::totalsOf(const DiagramNode& node) const
{
    Totals totals;
    for (const Item item : itemsOf(node))
        totals.add(m_plan.totals(item.index));
    return totals;
}

std::string CaptionWriter::labelOf(std::size_t module) const
{
    return moduleLabel(m_flow.tree().modules()[module].path);
}

std::vector<std::string> CaptionWriter::describeModules(const DiagramNode& node) const
{
    const std::size_t module = node.modules[0];
    std::vector lines{labelOf(module), printable(m_flow.tree().kindOf(module))};
    if (node.isFold())
        lines[0] += repeatsOneModule(node) ? fmt::format(", called {} times", node.modules.size())
                                           : fmt::format(" to {}: {} blocks that are alike",
                                                         labelOf(node.modules.back()), node.modules.size());
    if (m_flow.tree().checkpoint().hasGraph)
        lines.push_back(fmt::format("Its own dtype is {}.", dtypeName(m_plan.resolution().dtypeOf(module))));
    for (const auto& [name, bytes] : totalsOf(node).shares())
        lines.push_back(fmt::format("{} in {}", formatBytes(bytes), name));
    return lines;
}

std::vector<std::string> CaptionWriter::describeOperations(const DiagramNode& node) const
{
    std::vector<std::string> names;
    std::vector<std::string> statements;
    for (const std::size_t index : node.steps) {
        names.emplace_back(m_flow.operatorAt(index));
        const std::string statement = printable(m_flow.statementAt(index));
        constexpr std::size_t kMostStatements = 8;
        if (statements.size() < kMostStatements && std::ranges::count(statements, statement) == 0)
            statements.push_back(statement);
    }
    constexpr std::size_t kMostNames = 10;
    statements.insert(
        statements.begin(),
        fmt::format("{}, in {}", listing(names, kMostNames),
                    node.modules.empty() ? "the loss function" : "the code of " + labelOf(node.modules[0])));
    return statements;
}

std::vector<std::string> CaptionWriter::describe(const DiagramNode& node) const
{
    using enum DiagramNode::Kind;
    if (node.kind == Input)
        return {titleOf(node), node.maker ? "Made in " + labelOf(*node.maker) : "An input of the model",
                node.holdsCause ? "The first cause is its cast." : ""};
    if (node.kind == Output)
        return {titleOf(node), "Returned by " + labelOf(m_diagram.level)};
    std::vector<std::string> lines = node.kind == Module ? describeModules(node) : describeOperations(node);
    lines.push_back(describeFigures(node.figures.peak, node.figures.headroom));
    if (const std::size_t calls = node.kind == Module ? m_flow.callsOf(node.modules[0]).size() : 0;
        calls > 1 && node.figures.headroom && calls > (repeatsOneModule(node) ? node.modules.size() : 1))
        lines.push_back(
            fmt::format("The tree's figures cover all {} calls, and these only what is drawn here.", calls));
    if (node.holdsCause)
        lines.push_back(fmt::format("The first cause is in {}.", labelOf(m_marks.cause().value())));
    else if (node.carriesOverflow)
        lines.emplace_back("Overflowing values pass through it.");
    lines.emplace_back(node.isFold()                                             ? "A double click unfolds it."
                       : node.kind == Module && m_flow.hasLevel(node.modules[0]) ? "A double click opens it."
                                                                                 : "");
    return lines;
}

std::vector<std::string> CaptionWriter::describe(const DiagramEdge& edge) const
{
    std::vector lines{fmt::format("{} → {}", titleOf(m_diagram.nodes[edge.from]), titleOf(m_diagram.nodes[edge.to]))};
    if (const auto& [dtype, peak, headroom] = edge.figures; headroom)
        lines.push_back(fmt::format("{} in {}", describeFigures(peak, headroom), dtypeName(dtype)));
    if (const DType narrow = m_marks.narrowDType(); edge.isOnPath) {
        const double magnitude = m_marks.magnitudeOf(edge.slot);
        lines.push_back(fmt::format("These values {}, and {} ends at {}.",
                                    magnitude > 0 ? "reach " + formatNumber(magnitude) : "overflow", dtypeName(narrow),
                                    formatNumber(limitsOf(narrow).largest)));
    }
    for (const EdgeCast& cast : castsAlong(edge, m_flow, m_plan.resolution()))
        lines.push_back(fmt::format("Cast to {} on {} {}.", dtypeName(cast.dtype),
                                    cast.isOnEntry ? "entering" : "leaving", labelOf(cast.module)));
    return lines;
}

} // namespace halfwise
