#include "app/gui/tree/TreeDelegates.h"

#include "app/gui/tree/ModuleTreeModel.h"
#include "app/gui/widgets/FigureMarks.h"
#include "app/gui/widgets/Style.h"

#include <QPainter>
#include <QPainterPath>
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

constexpr int kChipPadding = 12;

/// Returns the text on a chip, such as "fp16", or "fp16 +1" for a module that holds one more precision.
QString chipText(const Mixture& mixture)
{
    if (mixture.name.empty())
        return QObject::tr("fixed");
    return qt(mixture.name) + (mixture.others > 0 ? QStringLiteral(" +%1").arg(mixture.others) : QString());
}

/// A chip with what an item holds, and then what autocast makes of it.
class DTypeDelegate : public PaddedDelegate
{
public:
    using PaddedDelegate::PaddedDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        option.widget->style()->drawPrimitive(QStyle::PE_PanelItemViewItem, &option, painter, option.widget);
        painter->save();
        painter->setRenderHint(QPainter::Antialiasing);
        painter->setClipRect(option.rect);
        const double right = paintChip(*painter, option, option.rect.left() + 2.5,
                                       index.data(ModuleTreeModel::MixtureRole).value<Mixture>());
        if (const QVariant effect = index.data(ModuleTreeModel::AutocastRole); effect.isValid())
            paintAutocast(*painter, option, right, effect.value<TreeCells::AutocastEffect>());
        painter->restore();
    }

private:
    /// Draws a chip from `left` on, and returns its right edge. One that is only expected is dashed and pale. That of a
    /// mixed module is split by its shares of bytes.
    static double paintChip(QPainter& painter, const QStyleOptionViewItem& option, double left, const Mixture& mixture,
                            bool isKnown = true)
    {
        const QString text = chipText(mixture);
        const QRectF box(left, option.rect.top() + 2.5, option.fontMetrics.horizontalAdvance(text) + kChipPadding,
                         option.rect.height() - 5);
        const QColor color = colorNamed(mixture.name);
        QPainterPath outline;
        outline.addRoundedRect(box, 4, 4);
        const bool isMixed = !mixture.shares.empty();
        painter.fillPath(outline, tinted(option.palette.color(QPalette::Base), color, isKnown && !isMixed ? 0.25 : 0));
        if (isMixed) {
            painter.save();
            painter.setClipPath(outline, Qt::IntersectClip);
            painter.setOpacity(0.42);
            paintShares(painter, box, mixture.shares);
            painter.restore();
        }
        painter.strokePath(
            outline, QPen(isMixed ? mutedText(option.palette) : color, 1, isKnown ? Qt::SolidLine : Qt::DashLine));
        painter.setPen(isKnown ? option.palette.color(QPalette::Text) : mutedText(option.palette));
        painter.drawText(box, Qt::AlignCenter, text);
        return box.right();
    }

    /// Draws an arrow to the dtypes that autocast computes in, or says that it is off.
    static void paintAutocast(QPainter& painter, const QStyleOptionViewItem& option, double left,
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
            right = paintChip(painter, option, right + 3, {std::string(dtypeName(dtype))}, effect.isMeasured);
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

int widthOfChip(const Mixture& mixture, const QFontMetrics& metrics)
{
    return metrics.horizontalAdvance(chipText(mixture)) + kChipPadding + 7;
}

void installTreeDelegates(QTreeView& view)
{
    view.setItemDelegate(new PaddedDelegate(&view));
    view.setItemDelegateForColumn(TreeCells::Name, new NameDelegate(&view));
    view.setItemDelegateForColumn(TreeCells::Planned, new DTypeDelegate(&view));
}

} // namespace halfwise
