#pragma once

#include "app/gui/lanes/LaneLayout.h"
#include "app/gui/lanes/LaneSummary.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/Banner.h"

#include <QLabel>
#include <QPointer>

namespace halfwise {

class LaneList;

/// A card that sums up the parts of the model that run in one way. Items that are dropped on it then run that way. It
/// shows as much as its size allows, and only its name while it is empty.
class Lane : public QWidget
{
    Q_OBJECT

public:
    ~Lane() override;

    bool isEmpty() const { return m_model.rows().empty(); }
    /// True while the lane is empty, and shows only its name on one line.
    bool isChip() const;
    /// Returns the room for the lane in its usual form or in its compact one.
    LaneWidth widthInBar(bool isCompact) const;
    /// In its compact form, a lane has only its name, its share and its size, spread over two lines.
    void setCompact(bool isCompact);
    /// Makes the lane look like a target of the drag that is under way, or like a part of the bar again.
    void setTarget(bool isTarget);
    /// Takes the lane out of the window now, and deletes it later, since its own button or list may have removed it.
    void retire();

signals:
    void contentChanged();

protected:
    /// What a lane shows beside the summary of its rows.
    struct Look {
        QString title;
        QString explanation; ///< The start of the tooltip.
        QColor color;
        QString total;
        std::optional<double> share; ///< The lane's share of the model's bytes.
        QString hint;                ///< Says how to fill the lane.
        QString filter;              ///< Finds the lane's content in the tree. May be empty.
        bool holdsTheRest = false;   ///< True if the lane may call its content "everything else".
        bool isMovable = true;       ///< False if no plan can move the lane's content.
    };

    /// What a lane shows while items are dragged over it.
    struct Preview {
        QString total;
        QString effect;
    };

    /// `name` begins the names by which tests and screen readers know the lane.
    Lane(const ModelState& modelState, PlanState& plan, Selection& selection, const QString& name, QWidget* parent);

    virtual Look look() const = 0;
    /// Appends the lane's rows for a module's subtree.
    virtual void collect(std::size_t module, std::vector<LaneModel::Row>& rows) const = 0;
    /// Returns the plan edit that dropping the items would make, or nothing if the lane does not take them. Throws
    /// the reason if they do not fit it.
    virtual std::optional<PlanState::Edit> editFor(const std::vector<Item>& items) const = 0;
    virtual Preview previewOf(const Resolution& after) const = 0;
    /// Returns the preview of a lane that holds the bytes in one precision.
    Preview previewOfBytes(Precision precision, const Resolution& after) const;
    /// Returns the share of the model's bytes that are in one precision.
    double shareOf(Precision precision) const { return shareOf(m_plan.totals(ModuleTree::kRoot).bytesIn(precision)); }
    double shareOf(std::uint64_t bytes) const;

    const ModelState& modelState() const { return m_modelState; }
    const PlanState& plan() const { return m_plan; }
    /// Lists the rows now, for a lane that is made while a model is open.
    void listRows() { m_model.rebuild(); }
    /// Shows a widget after the name while the lane is empty.
    void setEmptyControl(QWidget* control);

    void dragEnterEvent(QDragEnterEvent* event) override;
    void dragLeaveEvent(QDragLeaveEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    /// A click on the card opens the list of its rows, and a drag from it takes them all.
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void showContent();
    /// Returns the two lines of the compact form: a format's name in two parts, or any other name and the size.
    std::pair<QString, QString> compactLines() const;
    /// Places the labels that the lane has room for.
    void arrange();
    void toggleList();
    void setHovered(bool hovered);
    /// Shows below the lane why it does not take the dragged items, until the drag leaves it.
    void explainRefusal(const QString& reason);

    const ModelState& m_modelState;
    PlanState& m_plan;
    LaneModel m_model;
    Look m_look;
    LaneSummary m_summary;
    QPointer<LaneList> m_list; ///< It is the window's child once it has been opened.
    QWidget* m_emptyControl = nullptr;
    QPointer<Banner> m_refusal;
    std::optional<QPoint> m_pressedAt;
    QLabel* m_title;
    QLabel* m_total = new QLabel;
    QLabel* m_share;
    QLabel* m_content;
    QLabel* m_preview = new QLabel; ///< Shows what dropping the dragged items would do.
    bool m_isCompact = false;
    bool m_isTarget = false;
    bool m_hovered = false;
    /// The plan edit that dropping the dragged items on this lane would make. Any change of the plan discards it.
    std::optional<PlanState::Edit> m_previewed;
};

} // namespace halfwise
