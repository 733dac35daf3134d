#include "app/gui/weights/WeightTable.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/NameColumn.h"
#include "app/gui/widgets/Style.h"

#include <QHeaderView>
#include <QPainter>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>

namespace halfwise {
namespace {

/// Every row has the same axis, so that a tensor which lies apart stands out. What lies beyond it is drawn at its ends.
class HistogramDelegate : public QStyledItemDelegate
{
public:
    static constexpr int kLowest = -32;
    static constexpr int kHighest = 23;
    static constexpr int kBinWidth = 2;
    static constexpr int kWidth = (kHighest - kLowest + 1) * kBinWidth;

    HistogramDelegate(const WeightScan& scan, QObject* parent) : QStyledItemDelegate(parent), m_scan(scan) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override
    {
        QStyledItemDelegate::paint(painter, option, index);
        const WeightProfile* profile = m_scan.of(index.data(kItemRole).value<Item>().index);
        if (!profile)
            return;
        const QRect box(option.rect.left() + 4, option.rect.top() + 2, kWidth, option.rect.height() - 4);
        const auto leftOf = [&](int exponent) {
            return box.left() + (std::clamp(exponent, kLowest, kHighest) - kLowest) * kBinWidth;
        };
        const int flushes = std::ilogb(limitsOf(DType::Fp16).smallestSubnormal) - 1;
        const int overflows = std::ilogb(limitsOf(DType::Fp16).largest) + 1;
        const QColor base = option.palette.color(QPalette::Base);
        painter->fillRect(box, base);
        painter->fillRect(box.adjusted(0, 0, leftOf(flushes) - box.right() - 1, 0),
                          tinted(base, underflowColor(), 0.15));
        painter->fillRect(box.adjusted(leftOf(overflows) - box.left(), 0, 0, 0),
                          tinted(base, severityColor(Severity::Error), 0.13));

        const std::vector<std::uint64_t>& counts = profile->exponents.counts;
        for (std::size_t bin = 0; bin < counts.size(); ++bin) {
            const int exponent = profile->exponents.first + static_cast<int>(bin);
            const double share = std::log1p(counts[bin]) / std::log1p(profile->count);
            const int height = counts[bin] > 0 ? std::max(2, qRound(share * box.height())) : 0;
            painter->fillRect(leftOf(exponent), box.bottom() + 1 - height, kBinWidth, height,
                              exponent >= overflows ? severityColor(Severity::Error)
                              : exponent < flushes  ? underflowColor()
                                                    : histogramColor(option.palette));
        }
    }

private:
    const WeightScan& m_scan;
};

} // namespace

WeightTable::WeightTable(const ModelState& modelState, PlanState& plan, Selection& selection, WeightScan& scan,
                         QWidget* parent)
    : QTableView(parent), m_modelState(modelState), m_selection(selection), m_model(modelState, plan, scan)
{
    setAccessibleName(tr("Weights"));
    setModel(&m_model);
    setItemDelegateForColumn(WeightTableModel::Histogram, new HistogramDelegate(scan, this));
    styleAsList(*this);
    setDragDropMode(DragOnly);
    setSortingEnabled(true);
    sortByColumn(WeightTableModel::Name, Qt::AscendingOrder);
    addMoveActions(*this, plan, selection);

    QHeaderView& header = *horizontalHeader();
    fitNameColumn(*this);
    header.resizeSection(WeightTableModel::Histogram, HistogramDelegate::kWidth + 8);
    for (int column = WeightTableModel::Min; column < WeightTableModel::ColumnCount; ++column)
        header.resizeSection(
            column, std::max(header.sectionSizeHint(column), fontMetrics().horizontalAdvance("-0.000123") + 8));

    header.resizeSection(WeightTableModel::StoredSize, fontMetrics().horizontalAdvance("999.9 MB") + 14);
    header.resizeSection(WeightTableModel::Bits, header.sectionSizeHint(WeightTableModel::Bits));

    connect(&modelState, &ModelState::opened, this, [this, &plan] { // the errors of casts give way to the encodings
        for (const int column : {WeightTableModel::Stored, WeightTableModel::Bits, WeightTableModel::StoredSize})
            setColumnHidden(column, !plan.hasEncodings());
        for (const int column : {WeightTableModel::Fp16Error, WeightTableModel::Bf16Error})
            setColumnHidden(column, plan.hasEncodings());
        if (plan.hasEncodings())
            resizeColumnToContents(WeightTableModel::Stored);
        if (plan.hasEncodings() ||
            isColumnHidden(horizontalHeader()->sortIndicatorSection())) // the coarsest come first
            sortByColumn(plan.hasEncodings() ? WeightTableModel::Bits : WeightTableModel::Name, Qt::AscendingOrder);
    });
    connect(&selection, &Selection::changed, this, &WeightTable::showSelection);
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& added) {
        if (m_selecting || added.isEmpty())
            return;
        const QScopedValueRollback guard(m_selecting, true);
        m_selection.select({Item::Kind::Tensor, m_model.tensorAt(added.last().topLeft())});
    });
}

void WeightTable::showSelection()
{
    const std::optional<Item> item = m_selection.item();
    if (m_selecting || !item)
        return;
    const QScopedValueRollback guard(m_selecting, true);
    if (item->kind == Item::Kind::Tensor) {
        selectionModel()->setCurrentIndex(m_model.indexOf(item->index),
                                          QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
        return;
    }
    clearSelection();
    const Module* module = &m_modelState.tree()->modules()[item->index];
    while (module->tensors.empty() && !module->children.empty())
        module = &m_modelState.tree()->modules()[module->children[0]];
    if (!module->tensors.empty() && horizontalHeader()->sortIndicatorSection() == WeightTableModel::Name)
        scrollTo(m_model.indexOf(module->tensors[0]), PositionAtTop);
}

} // namespace halfwise
