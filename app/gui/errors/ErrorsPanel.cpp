#include "app/gui/errors/ErrorsPanel.h"

#include "app/gui/widgets/NameColumn.h"
#include "app/gui/widgets/StaleOverlay.h"
#include "app/gui/widgets/Style.h"
#include "app/gui/widgets/plots/ModulePlot.h"
#include "core/base/Text.h"

namespace halfwise {
namespace {

class ErrorPlot : public ModulePlot
{
public:
    explicit ErrorPlot(WindowState& state)
        : ModulePlot(state.model, state.run, state.selection, ErrorsPanel::tr("Error along depth"))
    {
        setObjectName("errors");
        setToolTip(
            ErrorsPanel::tr("A dot is the error of a module's results. A bar is the error that it makes by itself, "
                            "or the worst such in a block. A tall bar marks a module that is worth a wider lane."));
        useLogScale(true);
    }

private:
    static QCPRange rangeOf(const Marks& marks)
    {
        constexpr double kSpan = 1e6; // fp32's own rounding would squeeze what matters
        QCPRange range(HUGE_VAL, HUGE_VAL);
        range.upper = 0;
        for (const ModuleSummary& mark : marks) {
            for (const double error : {mark.ownError.value_or(0), mark.error.value_or(0)}) {
                if (error > 0 && std::isfinite(error))
                    range.expand(error);
            }
        }
        return range.upper > 0 ? QCPRange(std::max(range.lower, range.upper / kSpan) / 4, range.upper * 4)
                               : QCPRange(1e-4, 1);
    }

    void plotMarks(const RunReport& report) override
    {
        const Marks& columns = marks();
        const QCPRange range = rangeOf(columns);
        yAxis->setRange(range);
        std::map<Precision, QCPBars*> series; // formats of equal bits share a colour, and so an entry in the legend
        for (std::size_t column = 0; column < columns.size(); ++column) {
            const double own = columns[column].ownError.value_or(0);
            const ModuleReport& maker = report.modules[columns[column].ownErrorModule];
            const Precision precision = maker.format.value_or(maker.dtype);
            const std::optional<LowBitFormat> format = precision.format();
            if (own <= range.lower || std::isnan(own))
                continue;
            QCPBars*& bars = series[format ? LowBitFormat{format->bits} : precision];
            if (!bars) {
                bars = new QCPBars(xAxis, yAxis);
                bars->setName(format ? ErrorsPanel::tr("%1 bits").arg(format->bits)
                                     : ErrorsPanel::tr("own error, %1").arg(qt(precision.name())));
                bars->setPen(Qt::NoPen);
                bars->setWidth(columns.size() > 100 ? 0.9 : 0.6);
                bars->setBrush(laneColor(precision));
                bars->setBaseValue(range.lower);
            }
            bars->addData(static_cast<double>(column), std::min(own, range.upper) - range.lower);
        }
        for (const auto& [precision, bars] : series)
            bars->addToLegend();
        // Thousands of discs would take longer to draw than all the rest of the window.
        const bool isCrowded = columns.size() > 500;
        QCPGraph* results =
            addMarks(ErrorsPanel::tr("error"), {isCrowded ? QCPScatterStyle::ssSquare : QCPScatterStyle::ssDisc,
                                                isCrowded ? QPen(Qt::NoPen) : QPen(palette().text().color()),
                                                palette().text(), isCrowded ? 2.0 : 6.0});
        results->setAntialiasedScatters(!isCrowded);
        QCPGraph* nonFinite =
            addMarks(ErrorsPanel::tr("inf or NaN"), {QCPScatterStyle::ssCross, severityColor(Severity::Error), 6});
        for (std::size_t column = 0; column < columns.size(); ++column) {
            const double error = columns[column].error.value_or(0);
            if (!std::isfinite(error + columns[column].ownError.value_or(0)))
                nonFinite->addData(static_cast<double>(column), range.upper / 1.4);
            if (error > 0 && std::isfinite(error))
                results->addData(static_cast<double>(column), error);
        }
        for (QCPGraph* dots : {results, nonFinite}) {
            if (dots->dataCount() > 0)
                dots->addToLegend();
        }
        if (legend->itemCount() == 0)
            explainEmptiness(ErrorsPanel::tr("No module differs from a reference."));
    }
};

} // namespace

ErrorsPanel::ErrorsPanel(WindowState& state, QWidget* parent)
    : QWidget(parent), m_state(state),
      m_table(new ModuleTable(
          state.model, state.plan, state.selection,
          {{tr("Dtype"), tr("The dtype of the module's own code in this run, or its format")},
           {tr("Inherited error"), tr("The error that its arguments already have"), true},
           {tr("Own error"),
            tr("The error of its results if its arguments and its children's results are the reference's"), true},
           {tr("Error"), tr("The relative distance of its results from the reference's, from all causes"), true}}))
{
    constexpr int kOwnColumn = 3;
    m_table->setObjectName("errorTable");
    m_table->setAccessibleName(tr("Errors by module"));
    fitNameColumn(*m_table);
    m_table->setColumnWidth(1, fontMetrics().horizontalAdvance("int4_g128_asym") + 12);
    m_table->setColumnWidth(2, fontMetrics().horizontalAdvance(tr("Inherited error")) + 30);
    m_table->sortByColumn(kOwnColumn, Qt::DescendingOrder);
    QSplitter* parts = splitterOf(Qt::Vertical, {{new ErrorPlot(state), 50}, {m_table, 50}});
    m_results = layOutResults(*this, state.model, state.run, m_advice, parts);

    connect(&state.model, &ModelState::opened, this, &ErrorsPanel::showReport);
    connect(&state.run, &RunState::changed, this, &ErrorsPanel::showReport);
    connect(&state.run, &RunState::stalenessChanged, this, &ErrorsPanel::refresh);
    refresh();
}

void ErrorsPanel::showEvent(QShowEvent* /*event*/)
{
    if (!m_isListed)
        showReport();
}

void ErrorsPanel::showReport()
{
    m_isListed = isVisible();
    if (!m_isListed)
        return;
    std::vector<ModuleTable::Row> rows;
    const RunReport* report = m_state.run.figures();
    for (std::size_t index = 0; report && index < report->modules.size(); ++index) {
        const ModuleReport& module = report->modules[index];
        if (!module.error)
            continue;
        ModuleTable::Row& row = rows.emplace_back(ModuleTable::Row{index, {{module.precisionName()}}});
        const std::optional<double> results =
            index == ModuleTree::kRoot && report->resultError() ? report->resultError() : module.error;
        for (const std::optional<double> error : {module.inheritedError, module.ownError, results})
            row.cells.push_back({error ? errorText(*error) : "", error});
    }
    m_table->setRows(rows);
    refresh();
}

void ErrorsPanel::refresh()
{
    const RunReport* report = m_state.run.figures();
    const QString advice = !report                 ? tr("Run the model to see where its error arises.")
                           : m_state.run.isStale() ? m_state.run.staleness()
                           : !report->reference ? tr("Errors are measured against a reference, and this run had none.")
                           : !m_state.run.report() ? tr("Each module's own error is still being measured.")
                                                   : QString();
    m_results->setVisible(report && report->reference);
    if (advice.isEmpty())
        m_advice->hide();
    else
        m_advice->display(advice, severityColor(Severity::Note),
                          m_state.model.canRun() && report == m_state.run.report() ? tr("Run") : QString(),
                          [this] { emit runRequested(); });
}

} // namespace halfwise
