#pragma once

#include "app/gui/lanes/LaneModel.h"
#include "app/gui/state/PlanState.h"
#include "app/gui/state/Selection.h"
#include "app/gui/widgets/Banner.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPointer>
#include <QTableView>

namespace halfwise {

/// A card that lists the parts of the model that run in one way. Items that are dropped on it then run that way.
class Lane : public QWidget
{
    Q_OBJECT

public:
    /// A lane takes whatever room it is given. In a low one, only the heading shows.
    QSize minimumSizeHint() const override;
    QSize sizeHint() const override { return minimumSizeHint(); }
    bool hasHeightForWidth() const override { return false; }

protected:
    /// What a lane shows beside its rows.
    struct Look {
        QString title;
        QString explanation; ///< The title's tooltip.
        QColor color;
        QString total;
        QString hint;   ///< Stands in place of an empty list.
        QString filter; ///< Finds the lane's content in the tree. May be empty.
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

    const ModelState& modelState() const { return m_modelState; }
    const PlanState& plan() const { return m_plan; }
    /// Hides the column of sizes at any width.
    void showNamesOnly() { m_hasSizes = false; }
    /// Lists the rows now, for a lane that is made while a model is open.
    void listRows() { m_model.rebuild(); }
    /// Shows a widget in place of the total while the lane is empty.
    void setEmptyControl(QWidget* control);

    void dragEnterEvent(QDragEnterEvent* event) override;
    void dragLeaveEvent(QDragLeaveEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    /// A click on the card lists its content in the tree, and a drag from it takes all its rows.
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void refresh();
    /// Shows the total, and the list or the hint, as far as the lane has room.
    void showBody();
    void setHovered(bool hovered);
    /// Shows below the lane why it does not take the dragged items, until the drag leaves it.
    void explainRefusal(const QString& reason);

    const ModelState& m_modelState;
    PlanState& m_plan;
    Selection& m_selection;
    LaneModel m_model;
    QColor m_color;
    QBoxLayout* m_heading = new QHBoxLayout;
    QWidget* m_emptyControl = nullptr;
    QPointer<Banner> m_refusal;
    std::optional<QPoint> m_pressedAt;
    QLabel* m_title;
    QLabel* m_total = new QLabel;
    QLabel* m_hint = new QLabel;
    QLabel* m_preview = new QLabel; ///< Shows what dropping the dragged items would do.
    QTableView* m_list = new QTableView;
    bool m_hasSizes = true;
    bool m_hovered = false;
    /// The plan edit that dropping the dragged items on this lane would make. Any change of the plan discards it.
    std::optional<PlanState::Edit> m_previewed;
};

} // namespace halfwise
