#include "app/gui/training/GradientsPanel.h"

#include "app/gui/widgets/MoveActions.h"
#include "app/gui/widgets/NameColumn.h"
#include "app/gui/widgets/Style.h"
#include "core/base/Text.h"

#include <QScopedValueRollback>

namespace halfwise {

GradientsPanel::GradientsPanel(WindowState& state, QWidget* parent)
    : QSplitter(Qt::Vertical, parent), m_state(state), m_model(state.model, state.training)
{
    m_plot->setObjectName("gradientHistogram");
    m_sorted.setSourceModel(&m_model);
    m_sorted.setSortRole(GradientTableModel::kSortRole);
    m_table->setObjectName("gradients");
    m_table->setAccessibleName(tr("Gradients by module"));
    m_table->setModel(&m_sorted);
    styleAsList(*m_table);
    m_table->setDragDropMode(QTableView::DragOnly);
    addMoveActions(*m_table, state.plan, state.selection);
    m_table->setSortingEnabled(true);
    m_table->sortByColumn(GradientTableModel::Name, Qt::AscendingOrder);
    QHeaderView& header = *m_table->horizontalHeader();
    fitNameColumn(*m_table);
    for (int column = GradientTableModel::Type; column < GradientTableModel::ColumnCount; ++column)
        header.resizeSection(
            column, std::max(header.sectionSizeHint(column) - 8,
                             fontMetrics().horizontalAdvance(column == GradientTableModel::Flushed ? "under 0.01%"
                                                             : column == GradientTableModel::Peak  ? "0.000123"
                                                                                                   : "") +
                                 10));
    addWidget(m_plot);
    addWidget(m_table);
    setSizes({5000, 5000});
    setChildrenCollapsible(false);

    connect(&state.training, &TrainingRuns::changed, this, &GradientsPanel::showHistogram);
    connect(&state.selection, &Selection::changed, this, &GradientsPanel::showHistogram);
    connect(&state.selection, &Selection::changed, this, &GradientsPanel::showSelection);
    connect(&m_sorted, &QAbstractItemModel::modelReset, this, &GradientsPanel::showSelection);
    connect(
        m_table->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this](const QItemSelection& added) {
            if (added.isEmpty() || m_selecting)
                return;
            const QScopedValueRollback guard(m_selecting, true);
            m_state.selection.select({Item::Kind::Module, added.last().topLeft().data(kItemRole).value<Item>().index});
        });
}

void GradientsPanel::showEvent(QShowEvent* event)
{
    QSplitter::showEvent(event);
    showHistogram();
}

void GradientsPanel::showHistogram()
{
    if (!isVisible())
        return;
    const TrainingRuns& runs = m_state.training;
    const StepDetail* detail = runs.detail();
    if (!detail || runs.current()->report.steps.empty()) {
        m_plot->display({.whenEmpty = tr("No step has run.")});
        return;
    }
    const std::size_t selected = m_state.selection.module().value_or(ModuleTree::kRoot);
    GradientProfile gradients;
    for (std::size_t module = selected; module < detail->backward.size(); ++module) {
        if (m_state.model.tree()->isWithin(module, selected))
            gradients.merge(detail->backward[module].gradients());
    }
    const double scale = runs.current()->report.summaryAt(runs.stepsOfDetail().first).lossScale;
    const QString name =
        selected == ModuleTree::kRoot ? tr("All gradients") : qt(m_state.model.tree()->modules()[selected].path);
    m_plot->setTitle(fontMetrics().elidedText(name, Qt::ElideLeft, fontMetrics().averageCharWidth() * 26) +
                     (scale == 1 ? QString() : QStringLiteral(" × ") + qt(formatNumber(scale))));
    m_plot->display({gradients.exponents, gradients.count,
                     gradients.count == 0 ? tr("No gradient is made here.") : tr("Every gradient is zero, inf or NaN."),
                     gradients.dtype, gradients.referenceExponents, scale, gradients.infinities + gradients.nans});
}

void GradientsPanel::showSelection()
{
    if (m_selecting || m_sorted.rowCount() == 0)
        return;
    const QScopedValueRollback guard(m_selecting, true);
    m_table->selectionModel()->setCurrentIndex(
        m_sorted.mapFromSource(m_model.indexOf(m_state.selection.module().value_or(ModuleTree::kRoot))),
        QItemSelectionModel::ClearAndSelect | QItemSelectionModel::Rows);
}

} // namespace halfwise
