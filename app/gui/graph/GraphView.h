#pragma once

#include "app/gui/graph/GraphCanvas.h"
#include "app/gui/graph/LevelLoader.h"
#include "app/gui/graph/NodeItem.h"

namespace halfwise {

struct WindowState;

/// Shows one level of the graph. Its nodes are selected with the mouse and the arrow keys, and drag to the lanes.
class GraphView : public GraphCanvas
{
    Q_OBJECT

public:
    explicit GraphView(WindowState& state, QWidget* parent = nullptr);
    ~GraphView() override;

    /// Shows a level, or nothing for null. The view stays as it is scrolled if the level is that of the same module.
    void setLevel(std::shared_ptr<const DrawnLevel> level);
    const DrawnLevel* level() const { return m_level.get(); }
    /// Returns the item of each node, in the diagram's order.
    const std::vector<NodeItem*>& nodes() const { return m_nodes; }
    /// Fades what the run measured. What the plan says stays as it is.
    void setStale(bool isStale);
    const GraphLook& look() const { return m_look; }

    /// Returns the modules of the selected nodes.
    std::vector<Item> selectedModules() const;
    /// Returns the node that was selected last, or null.
    const DiagramNode* currentNode() const { return m_current ? &m_current->node() : nullptr; }
    /// Selects the nodes that show a module, on this level and on those that follow, and tells nobody else.
    void markSelected(std::size_t module);
    QString toolTipAt(QPoint place) const;

signals:
    void nodeActivated();
    void backgroundDoubleClicked();
    /// Emitted when the user selects a node, just before the window's `Selection` follows.
    void aboutToSelect();

protected:
    bool viewportEvent(QEvent* event) override;
    void changeEvent(QEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;

private:
    NodeItem* selectableAt(QPoint place) const;
    NodeItem* neighbourToward(int key) const;
    void select(NodeItem* item, bool keepsOthers);
    void restoreSelection();
    QRectF focusOfLevel(bool prefersPath) const;

    WindowState& m_state;
    GraphLook m_look;
    std::shared_ptr<const DrawnLevel> m_level;
    std::vector<NodeItem*> m_nodes;
    NodeItem* m_current = nullptr;
    std::vector<Item> m_selected;  ///< What is selected, kept apart from the nodes, which a plan edit replaces.
    bool m_seeksSelection = false; ///< True if the next level is to be scrolled to the selection.
    std::optional<QPoint> m_press; ///< Where the button went down on a node, until it is released or a drag begins.
};

} // namespace halfwise
