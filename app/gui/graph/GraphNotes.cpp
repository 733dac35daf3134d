#include "app/gui/graph/GraphNotes.h"

#include "app/gui/widgets/Style.h"

namespace halfwise {
namespace {

QString whyNoTrace(const ModelState& modelState)
{
    if (modelState.isRecord())
        return QObject::tr("A record holds no data flow.");
    if (modelState.isBareCheckpoint())
        return QObject::tr("A checkpoint holds no data flow: attach its model to see that.");
    const Server server = modelState.model().server.value_or(Server());
    return QObject::tr("The graph has no edges, since %1 could not send the data flow. %2")
        .arg(qt(server.host), qt(server.traceFailure));
}

QString describeOrder(const DrawnLevel& level)
{
    const bool hasRun = std::ranges::any_of(level.diagram.nodes, [&](const DiagramNode& node) {
        return level.marks->orderOf(node.modules[0]).has_value();
    });
    return level.diagram.nodes.empty() ? QObject::tr("This file has tensors but no modules.")
           : hasRun                    ? QObject::tr("The modules are in the order in which they ran.")
                                       : QObject::tr("The modules are in the order of the tree.");
}

/// Says which call of its module a level shows, if there are several.
QString describeCall(const DrawnLevel& level)
{
    const std::vector<ModelFlow::CallSteps>& calls = level.flow->callsOf(level.diagram.level);
    if (calls.size() < 2 || level.diagram.level == ModuleTree::kRoot)
        return {};
    const ModelFlow::CallSteps call = calls[level.diagram.call];
    const std::optional<std::size_t> cause = level.marks->causeStep();
    const QString sentence =
        cause && call.holds(*cause) ? QObject::tr("This is call %1 of %2, which holds the first cause.")
        : level.marks->carries(call.entry, call.exit) ? QObject::tr("This is call %1 of %2, the first on the lit path.")
                                                      : QObject::tr("This is call %1 of %2.");
    return sentence.arg(level.diagram.call + 1).arg(calls.size());
}

} // namespace

QString legendOf(const DrawnLevel& level, const GraphLook& look)
{
    const Diagram& diagram = level.diagram;
    const QColor text = look.palette.color(QPalette::Text);
    QStringList entries;
    const auto add = [&](const QColor& color, const QString& mark, const QString& meaning) {
        entries += QStringLiteral("<span style='color:%1'>%2</span> %3").arg(color.name(), mark, meaning);
    };
    if (const auto lit = std::ranges::find_if(diagram.edges, &DiagramEdge::isOnPath); lit != diagram.edges.end()) {
        const QString narrow = qt(dtypeName(level.marks->narrowDType()));
        add(look.pathColor(*level.marks, lit->slot), "▬▬",
            level.marks->path() == RunMarks::Path::Overflows
                ? QObject::tr("too large for %1: the path to fix").arg(narrow)
                : QObject::tr("too large for %1, held in %2")
                      .arg(narrow, qt(dtypeName(level.marks->ofValue(lit->slot).dtype))));
    }
    if (!level.layout.labels.empty() ||
        std::ranges::any_of(diagram.nodes, [](const DiagramNode& node) { return node.figures.headroom.has_value(); }))
        add(look.fadedIfStale(text), QObject::tr("N×"), QObject::tr("Headroom"));
    if (std::ranges::any_of(level.captions,
                            [](const NodeCaption& caption) { return caption.castIn || caption.castOut; }))
        add(text, "◆", QObject::tr("cast"));
    entries += QObject::tr("Double-click a module to open it, or drag it to a lane");
    return entries.join(QString("&nbsp;").repeated(6));
}

QString noteOnLevel(const DrawnLevel& level, const ModelState& modelState, const QString& failure)
{
    QStringList sentences;
    if (!level.flow->hasTrace())
        sentences << (failure.isEmpty() ? whyNoTrace(modelState) : failure) << describeOrder(level);
    if (level.layout.form == DiagramLayout::Form::TooLarge)
        sentences += QObject::tr("This level is too large to lay out, so its nodes are in the order in which they run, "
                                 "without edges.");
    if (level.layout.form == DiagramLayout::Form::NoGraphviz)
        sentences += QObject::tr("Graphviz could not load its \"dot\" layout, so the nodes are in the order in which "
                                 "they run, without edges. Install Graphviz again.");
    if (level.diagram.omittedNodes > 0)
        sentences += QObject::tr("The last %1 are left out. The tree has them all.")
                         .arg(qt(formatCount(level.diagram.omittedNodes, "node", "nodes")));
    if (const QString call = describeCall(level); !call.isEmpty())
        sentences += call;
    return sentences.join(' ');
}

} // namespace halfwise
