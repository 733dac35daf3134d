#include "app/gui/operations/OperationsPanel.h"

#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/ExponentPlot.h"
#include "app/gui/widgets/plots/HeatMap.h"
#include "core/report/SubtreeStatistics.h"

namespace halfwise {

OperationsPanel::OperationsPanel(WindowState& state, QWidget* parent)
    : QWidget(parent), m_state(state), m_histogram(new ExponentPlot(state.model))
{
    m_histogram->setObjectName("histogram");
    QSplitter* plots =
        splitterOf(Qt::Horizontal, {{new HeatMap(state.model, state.run, state.selection), 64}, {m_histogram, 36}});
    QSplitter* page = splitterOf(Qt::Vertical, {{plots, 47}, {buildTable(), 53}});
    m_results = layOutResults(*this, state.model, state.run, m_advice, page);

    connect(&state.model, &ModelState::opened, this, &OperationsPanel::showSelection);
    connect(&state.run, &RunState::changed, this, &OperationsPanel::showSelection);
    connect(&state.selection, &Selection::changed, this, &OperationsPanel::showSelection);
    connect(&state.model, &ModelState::opened, this, &OperationsPanel::showAdvice);
    connect(&state.run, &RunState::changed, this, &OperationsPanel::showAdvice);
    connect(&state.run, &RunState::stalenessChanged, this, &OperationsPanel::showAdvice);
    showAdvice();
}

QWidget* OperationsPanel::buildTable()
{
    m_sorted.setSourceModel(&m_model);
    m_sorted.setSortRole(OperationsModel::kSortRole);
    m_table->setObjectName("operations");
    m_table->setAccessibleName(tr("Operations of the selection"));
    m_table->setModel(&m_sorted);
    styleAsList(*m_table);
    m_table->setTextElideMode(Qt::ElideRight);
    m_table->setSelectionMode(QTableView::SingleSelection);
    QHeaderView& header = *m_table->horizontalHeader();
    header.setStretchLastSection(true);
    sortOnRequest(*m_table);
    int column = 0;
    for (const char* widest : {"encoder.block.2.layer.1.dropout", "pow.Tensor_Scalar", "Dtype", "0.00012", "Reference",
                               "Overflow", "Flushed"})
        header.resizeSection(column++, fontMetrics().horizontalAdvance(widest) + 10);

    m_code->setObjectName("sourceCode");
    m_code->setAccessibleName(tr("The statement"));
    m_code->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    m_place->setObjectName("sourcePlace");
    m_place->setAccessibleName(tr("File and line"));
    for (QLineEdit* line : {m_code, m_place}) {
        line->setReadOnly(true);
        line->setFrame(false);
    }
    connect(m_table->selectionModel(), &QItemSelectionModel::currentRowChanged, this, &OperationsPanel::showSource);
    connect(m_table, &QTableView::activated, this, [this] {
        if (const auto module = current() ? m_state.model.tree()->findModule(current()->module) : std::nullopt)
            m_state.selection.select({Item::Kind::Module, *module});
    });

    auto* part = new QWidget;
    auto* layout = new QVBoxLayout(part);
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(m_table);
    layout->addSpacing(2);
    layout->addWidget(m_code);
    layout->addWidget(m_place);
    return part;
}

const OperationReport* OperationsPanel::current() const
{
    const QModelIndex index = m_sorted.mapToSource(m_table->currentIndex());
    return index.isValid() ? &m_model.operations().at(static_cast<std::size_t>(index.row())) : nullptr;
}

void OperationsPanel::showSource()
{
    m_code->setText(current() ? qt(current()->code).simplified() : QString());
    m_code->setCursorPosition(0);
    m_place->setText(current() ? qt(current()->source) : QString());
}

void OperationsPanel::showEvent(QShowEvent* /*event*/)
{
    showSelection();
}

void OperationsPanel::showAdvice()
{
    const RunReport* report = m_state.run.report();
    const QString advice = !m_state.run.figures() ? tr("Run the model to see its magnitudes and its operations.")
                           : report && report->operations.empty()
                               ? tr("This run holds no operations and no histograms.")
                               : m_state.run.staleness();
    m_results->setVisible(m_state.run.figures() != nullptr);
    if (advice.isEmpty())
        m_advice->hide();
    else
        m_advice->display(advice, severityColor(Severity::Note), m_state.model.canRun() ? tr("Run") : QString(),
                          [this] { emit runRequested(); });
}

void OperationsPanel::showSelection()
{
    const RunReport* report = isVisible() ? m_state.run.figures() : nullptr;
    if (!report) {
        m_model.setOperations({}, {});
        return;
    }
    const ModuleTree& tree = *m_state.model.tree();
    const std::size_t selected = m_state.selection.module().value_or(ModuleTree::kRoot);
    SubtreeStatistics found(*report, tree, selected);
    const QString name = selected == ModuleTree::kRoot ? tr("All activations") : qt(tree.modules()[selected].path);
    m_histogram->setTitle(fontMetrics().elidedText(name, Qt::ElideLeft, fontMetrics().averageCharWidth() * 32));
    // The limits of a wider dtype lie far out of sight, and the user wants to know whether fp16 would do.
    m_histogram->display({found.exponents,
                          found.values,
                          tr("It made no finite value but zero."),
                          isHalf(found.narrowest) ? found.narrowest : DType::Fp16,
                          {},
                          1,
                          found.nonFinite});

    const int row = static_cast<int>(found.firstOverflow.value_or(0));
    m_table->setColumnHidden(OperationsModel::Module, tree.modules()[selected].children.empty());
    m_model.setOperations(std::move(found.operations), tree.modules()[selected].path, std::move(found.harmless));
    m_table->setCurrentIndex(m_sorted.mapFromSource(m_model.index(row, OperationsModel::Operator)));
    showSource();
    // A page that has just been turned to is not laid out yet.
    QTimer::singleShot(0, this, [this] { m_table->scrollTo(m_table->currentIndex(), QTableView::PositionAtCenter); });
}

} // namespace halfwise
