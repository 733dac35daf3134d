#include "app/gui/graph/GraphView.h"

#include "app/gui/graph/EdgeItem.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/Style.h"

#include <QApplication>
#include <QMouseEvent>
#include <QToolTip>

#include <unordered_set>

namespace halfwise {
namespace {

/// Tells whether a node's item shows a part of a selection. Both a stack and a selection may hold thousands of items.
class SelectionMatcher
{
public:
    SelectionMatcher(const ModelFlow& flow, const std::vector<Item>& selection) : m_modules(flow.tree().modules())
    {
        for (const Item item : selection) {
            if (item.kind != Item::Kind::Module) {
                m_ownCode.insert(item.index);
                continue;
            }
            m_identities.insert(m_modules[item.index].identity);
            if (flow.isContainer(item.index))
                m_containers.insert(item.index);
            for (std::size_t module = item.index; m_holders.insert(module).second && module != ModuleTree::kRoot;)
                module = m_modules[module].parent;
        }
    }

    bool operator()(Item shown) const
    {
        if (shown.kind != Item::Kind::Module)
            return m_ownCode.contains(shown.index);
        for (std::size_t module = shown.index; module != ModuleTree::kRoot; module = m_modules[module].parent) {
            if (m_containers.contains(module))
                return true;
        }
        return m_holders.contains(shown.index) || m_identities.contains(shown.index);
    }

private:
    const std::vector<Module>& m_modules;
    std::unordered_set<std::size_t> m_holders;    ///< The selected modules and their ancestors.
    std::unordered_set<std::size_t> m_identities; ///< The modules that the selected ones are other names of.
    std::unordered_set<std::size_t> m_containers; ///< The selected lists, whose blocks stand in their place.
    std::unordered_set<std::size_t> m_ownCode;
};

} // namespace

GraphView::GraphView(WindowState& state, QWidget* parent)
    : GraphCanvas(parent), m_state(state), m_look{NodeFonts(font()), palette()}
{
    setAccessibleName(tr("Graph of the model"));
    connect(&state.model, &ModelState::aboutToOpen, this, [this] { m_selected.clear(); });
}

GraphView::~GraphView()
{
    scene()->clear(); // the items refer to the level and the look
}

void GraphView::setLevel(std::shared_ptr<const DrawnLevel> level)
{
    const bool isSameLevel = level && m_level && level->diagram.level == m_level->diagram.level;
    const RunMarks::Path lastPath = m_level ? m_level->marks->path() : RunMarks::Path::None;
    m_current = nullptr;
    m_nodes.clear();
    scene()->clear();
    m_level = std::move(level);
    if (!m_level)
        return setSceneRect(0, 0, 1, 1);

    QRectF extent;
    for (std::size_t index = 0; index < m_level->layout.curves.size(); ++index) {
        auto* edge = new EdgeItem(*m_level, index, m_look);
        scene()->addItem(edge);
        extent |= edge->boundingRect();
    }
    for (std::size_t index = 0; index < m_level->diagram.nodes.size(); ++index) {
        const DiagramNode& node = m_level->diagram.nodes[index];
        m_nodes.push_back(new NodeItem(node, m_level->captions[index], m_level->layout.boxes[index], m_look));
        scene()->addItem(m_nodes.back());
        extent |= m_nodes.back()->box();
    }
    setSceneRect(extent.adjusted(-kRowGap, -kRowGap, kRowGap, kRowGap));
    restoreSelection();

    const bool seeksSelection = std::exchange(m_seeksSelection, false) && m_current;
    const bool isInSight = seeksSelection && viewport()->rect().contains(mapFromScene(m_current->box()).boundingRect());
    const bool hasNewPath = isSameLevel && m_level->marks->path() != lastPath &&
                            std::ranges::any_of(m_level->diagram.edges, &DiagramEdge::isOnPath);
    if (!isSameLevel || m_level->explainsCause || hasNewPath || (seeksSelection && !isInSight))
        frame(focusOfLevel(m_level->explainsCause || hasNewPath || !m_current));
    else
        reframe();
}

/// Returns the part to show first: the cause with the lit path, the selection, or else the level's beginning.
QRectF GraphView::focusOfLevel(bool prefersPath) const
{
    QRectF path;
    for (const NodeItem* item : m_nodes)
        path |= item->node().holdsCause ? item->box() : QRectF();
    for (const DiagramEdge& edge : m_level->diagram.edges)
        path |= edge.isOnPath ? m_nodes[edge.from]->box() | m_nodes[edge.to]->box() : QRectF();
    const QRectF focus = prefersPath && !path.isNull() ? path
                         : m_current                   ? m_current->box()
                         : m_nodes.empty()             ? sceneRect()
                                                       : m_nodes[0]->box();
    return focus.adjusted(-kColumnGap, 0, kColumnGap, 0);
}

void GraphView::setStale(bool isStale)
{
    if (std::exchange(m_look.isStale, isStale) != isStale)
        viewport()->update();
}

std::vector<Item> GraphView::selectedModules() const
{
    std::vector<Item> items;
    std::set<std::pair<Item::Kind, std::size_t>> seen;
    for (const NodeItem* node : m_nodes) {
        for (const Item item : node->isSelected() ? itemsOf(node->node()) : std::vector<Item>()) {
            if (seen.emplace(item.kind, item.index).second)
                items.push_back(item);
        }
    }
    return items;
}

void GraphView::markSelected(std::size_t module)
{
    m_selected = {{Item::Kind::Module, module}};
    m_seeksSelection = true;
    restoreSelection();
}

void GraphView::restoreSelection()
{
    m_current = nullptr;
    if (!m_level)
        return;
    const SelectionMatcher isSelected(*m_level->flow, m_selected);
    for (NodeItem* node : m_nodes) {
        node->setSelected(std::ranges::any_of(itemsOf(node->node()), std::cref(isSelected)));
        m_current = !m_current && node->isSelected() ? node : m_current;
    }
}

void GraphView::select(NodeItem* item, bool keepsOthers)
{
    const bool selects = !keepsOthers || !item->isSelected();
    if (!keepsOthers)
        scene()->clearSelection();
    item->setSelected(selects);
    m_selected = selectedModules();
    m_current = selects ? item : nullptr;
    if (!selects)
        return;
    emit aboutToSelect();
    m_state.selection.select(itemsOf(item->node())[0]);
}

QString GraphView::toolTipAt(QPoint place) const
{
    const QGraphicsItem* item = itemAt(place);
    if (!item)
        return {};
    const CaptionWriter writer(m_state.plan, *m_level->flow, *m_level->marks, m_level->diagram);
    const auto* node = dynamic_cast<const NodeItem*>(item);
    std::vector<std::string> lines =
        node ? writer.describe(node->node()) : writer.describe(static_cast<const EdgeItem*>(item)->edge());
    lines.push_back(m_state.run.staleness().toStdString());
    return plainToolTip(lines);
}

NodeItem* GraphView::selectableAt(QPoint place) const
{
    auto* item = dynamic_cast<NodeItem*>(itemAt(place));
    return item && item->flags().testFlag(QGraphicsItem::ItemIsSelectable) ? item : nullptr;
}

/// Returns the node that an arrow key leads to: sideways in the order of execution, and else the nearest above or
/// below.
NodeItem* GraphView::neighbourToward(int key) const
{
    std::vector<NodeItem*> nodes = m_nodes;
    std::erase_if(nodes, [](const NodeItem* item) { return item->node().modules.empty(); });
    if (!m_current)
        return nodes.empty() ? nullptr : nodes[0];
    const auto current = std::ranges::find(nodes, m_current);
    if (key == Qt::Key_Left)
        return current == nodes.begin() ? nullptr : *(current - 1);
    if (key == Qt::Key_Right)
        return current + 1 == nodes.end() ? nullptr : *(current + 1);
    const auto wayTo = [&](const NodeItem* item) { return item->box().center() - m_current->box().center(); };
    std::erase_if(nodes,
                  [&](const NodeItem* item) { return wayTo(item).y() * (key == Qt::Key_Up ? -1 : 1) < kRowGap; });
    return nodes.empty()
               ? nullptr
               : std::ranges::min(nodes, {}, [&](const NodeItem* item) { return wayTo(item).manhattanLength(); });
}

bool GraphView::viewportEvent(QEvent* event)
{
    if (event->type() != QEvent::ToolTip)
        return GraphCanvas::viewportEvent(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    QToolTip::showText(help->globalPos(), toolTipAt(help->pos()), viewport());
    return true;
}

void GraphView::changeEvent(QEvent* event)
{
    GraphCanvas::changeEvent(event);
    m_look = {NodeFonts(font()), palette(), m_look.isStale};
    viewport()->update();
}

void GraphView::keyPressEvent(QKeyEvent* event)
{
    if (event->key() < Qt::Key_Left || event->key() > Qt::Key_Down)
        return GraphCanvas::keyPressEvent(event);
    if (NodeItem* next = neighbourToward(event->key())) {
        const bool extends = event->modifiers().testFlag(Qt::ShiftModifier);
        if (extends)
            next->setSelected(false);
        select(next, extends);
        ensureVisible(next->box());
    }
}

void GraphView::mousePressEvent(QMouseEvent* event)
{
    NodeItem* item = selectableAt(event->pos());
    if (!item || event->button() == Qt::MiddleButton)
        return GraphCanvas::mousePressEvent(event);
    const bool toggles = event->modifiers().testAnyFlags(Qt::ControlModifier | Qt::ShiftModifier);
    if (toggles || !item->isSelected()) // a press on one of several selected nodes may begin a drag of all
        select(item, toggles);
    else
        m_current = item;
    if (event->button() == Qt::LeftButton && !toggles)
        m_press = event->pos();
}

void GraphView::mouseMoveEvent(QMouseEvent* event)
{
    GraphCanvas::mouseMoveEvent(event);
    if (m_press && (event->pos() - *m_press).manhattanLength() >= QApplication::startDragDistance()) {
        m_press.reset();
        dragToLanes(*this, m_state.model, m_state.plan, selectedModules());
    }
}

void GraphView::mouseReleaseEvent(QMouseEvent* event)
{
    GraphCanvas::mouseReleaseEvent(event);
    if (NodeItem* item = std::exchange(m_press, std::nullopt) ? selectableAt(event->pos()) : nullptr)
        select(item, false);
}

void GraphView::mouseDoubleClickEvent(QMouseEvent* event)
{
    if (event->button() != Qt::LeftButton)
        return;
    if (NodeItem* item = selectableAt(event->pos())) {
        select(item, false);
        emit nodeActivated();
    } else {
        emit backgroundDoubleClicked();
    }
}

} // namespace halfwise
