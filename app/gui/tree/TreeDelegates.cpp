#include "app/gui/tree/TreeDelegates.h"

#include "app/gui/tree/ModuleTreeModel.h"
#include "app/gui/widgets/FigureMarks.h"
#include "app/gui/widgets/Style.h"

#include <QPainter>
#include <QStyledItemDelegate>
#include <QTreeView>

namespace halfwise {
namespace {

class PaddedDelegate : public QStyledItemDelegate
{
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        constexpr int kRowPadding = 6;
        return {QStyledItemDelegate::sizeHint(option, index).width(), option.fontMetrics.height() + kRowPadding};
    }
};

int roomBesideName(int icons, const QFontMetrics& metrics)
{
    return icons * metrics.height() + 8;
}

/// The marks stand after the name. Before it, they would make its row look nested one level deeper.
class NameDelegate : public PaddedDelegate
{
public:
    using PaddedDelegate::PaddedDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyleOptionViewItem cell = option;
        initStyleOption(&cell, index);
        const QColor color = option.state.testFlag(QStyle::State_Selected)
                                 ? option.palette.color(QPalette::HighlightedText)
                                 : mutedText(option.palette);
        QList<QIcon> marks;
        if (!cell.icon.isNull())
            marks += std::exchange(cell.icon, {});
        if (index.data(ModuleTreeModel::PinnedRole).toBool())
            marks += pinIcon(color);
        if (index.data(ModuleTreeModel::TiedRole).toBool())
            marks += tieIcon(color);
        const int side = option.fontMetrics.height() - 2;
        const int room = cell.rect.width() - roomBesideName(static_cast<int>(marks.size()), option.fontMetrics);
        cell.features.setFlag(QStyleOptionViewItem::HasDecoration, false);
        cell.text = QFontMetrics(cell.font).elidedText(cell.text, Qt::ElideMiddle, room);
        option.widget->style()->drawControl(QStyle::CE_ItemViewItem, &cell, painter, option.widget);
        QRect box(cell.rect.right() - side - 1, cell.rect.center().y() - side / 2 + 1, side, side);
        for (const QIcon& mark : marks) {
            mark.paint(painter, box);
            box.translate(-side - 2, 0);
        }
    }
};

/// A chip with the precision's name, then what autocast makes of it, and for a mixed module a bar of its subtree's
/// bytes in each lane.
class DTypeDelegate : public PaddedDelegate
{
public:
    using PaddedDelegate::PaddedDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        option.widget->style()->drawPrimitive(QStyle::PE_PanelItemViewItem, &option, painter, option.widget);
        const QString chip = index.data(ModuleTreeModel::ChipRole).toString();
        const QString name = chip.isEmpty() ? index.data().toString() : chip;

        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setClipRect(option.rect);
        double right = paintChip(*painter, option, option.rect.left() + 2.5, name);
        if (const QVariant effect = index.data(ModuleTreeModel::AutocastRole); effect.isValid())
            right = paintAutocast(*painter, option, right, effect.value<TreeCells::AutocastEffect>());
        const double middle = QRectF(option.rect).center().y();
        paintShares(*painter, QRectF(QPointF(right + 5, middle - 3), QPointF(option.rect.right() - 4, middle + 3)),
                    index.data(ModuleTreeModel::MixtureRole).value<std::vector<Totals::Share>>());
        painter->restore();
    }

private:
    /// Draws a precision's label from `left` on, and returns its right edge. One that is only expected is dashed and
    /// pale.
    static double paintChip(QPainter& painter, const QStyleOptionViewItem& option, double left, const QString& name,
                            bool isKnown = true)
    {
        const QRectF box(left, option.rect.top() + 2.5, option.fontMetrics.horizontalAdvance(name) + 12,
                         option.rect.height() - 5);
        const QColor color = colorNamed(name.toStdString());
        painter.setPen(QPen(color, 1, isKnown ? Qt::SolidLine : Qt::DashLine));
        painter.setBrush(tinted(option.palette.color(QPalette::Base), color, isKnown ? 0.25 : 0));
        painter.drawRoundedRect(box, 4, 4);
        painter.setPen(isKnown ? option.palette.color(QPalette::Text) : mutedText(option.palette));
        painter.drawText(box, Qt::AlignCenter, name);
        return box.right();
    }

    /// Draws an arrow to the dtypes that autocast computes in, or says that it is off. Returns the right edge.
    static double paintAutocast(QPainter& painter, const QStyleOptionViewItem& option, double left,
                                const TreeCells::AutocastEffect& effect)
    {
        const QString text = effect.dtypes.empty() ? QObject::tr("no autocast") : QStringLiteral("→");
        const QRectF box(left + 4, option.rect.top(), option.fontMetrics.horizontalAdvance(text) + 1,
                         option.rect.height());
        painter.setPen(option.state.testFlag(QStyle::State_Selected) ? option.palette.color(QPalette::HighlightedText)
                                                                     : mutedText(option.palette));
        painter.drawText(box, Qt::AlignCenter, text);
        double right = box.right();
        for (const DType dtype : effect.dtypes)
            right = paintChip(painter, option, right + 3, qt(dtypeName(dtype)), effect.isMeasured);
        return right;
    }
};

} // namespace

int widthOfName(const QModelIndex& index, const QFontMetrics& metrics)
{
    const int icons = int{index.data(Qt::DecorationRole).isValid()} +
                      int{index.data(ModuleTreeModel::PinnedRole).toBool()} +
                      int{index.data(ModuleTreeModel::TiedRole).toBool()};
    return metrics.horizontalAdvance(index.data().toString()) + roomBesideName(icons, metrics) + 2;
}

void installTreeDelegates(QTreeView& view)
{
    view.setItemDelegate(new PaddedDelegate(&view));
    view.setItemDelegateForColumn(TreeCells::Name, new NameDelegate(&view));
    view.setItemDelegateForColumn(TreeCells::Planned, new DTypeDelegate(&view));
}

} // namespace halfwise
