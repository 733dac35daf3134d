#include "app/gui/quality/QualityPanel.h"

#include "app/gui/widgets/Style.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QSplitter>

#include <fmt/format.h>

namespace halfwise {

QualityPanel::QualityPanel(WindowState& state, QualityController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller), m_notes(mutedLabel())
{
    m_evaluate->setObjectName("evaluateNow");
    m_evaluate->setText(tr("▶ Evaluate"));
    m_verdict->setObjectName("qualityVerdict");
    m_advice->setAlignment(Qt::AlignCenter);
    m_advice->setWordWrap(true);
    m_metrics->setObjectName("metricTable");
    m_metrics->setAccessibleName(tr("Metrics"));
    styleAsList(*m_metrics);
    m_metrics->setEditTriggers(QTableView::NoEditTriggers);
    m_metrics->setSelectionMode(QTableView::NoSelection);
    m_metrics->horizontalHeader()->setSectionResizeMode(QHeaderView::Fixed);
    m_metrics->setWordWrap(false);
    m_notes->setWordWrap(true);
    m_notes->setTextFormat(Qt::PlainText);
    m_table->setObjectName("changedSamples");
    m_table->setAccessibleName(tr("The samples whose answer changed"));
    m_changes = splitterOf(Qt::Vertical, {{m_table, 45}, {buildDetails(), 55}});

    auto* controls = new QHBoxLayout;
    controls->addWidget(m_evaluate);
    controls->addWidget(m_measure, 1);
    QVBoxLayout* results = panelLayout(m_results);
    results->addWidget(m_metrics);
    results->addWidget(m_notes);
    results->addWidget(m_changes, 1);
    results->addStretch();
    QVBoxLayout* layout = panelLayout(this, 4);
    layout->addLayout(controls);
    layout->addWidget(m_verdict);
    layout->addWidget(m_advice, 1);
    layout->addWidget(m_results, 1);

    connect(m_evaluate, &QPushButton::clicked, this, &QualityPanel::evaluate);
    connect(m_measure, &MeasureBar::returnPressed, m_evaluate, &QPushButton::click);
    connect(m_measure, &MeasureBar::edited, this, [this] {
        try {
            m_state.quality.setMeasure(m_measure->measure());
        } catch (const Error&) { // the user is still typing, and hears of it on evaluating
        }
        refresh(); // takes away the complaint about an entry
    });
    connect(m_table, &SampleTable::currentSampleChanged, this, &QualityPanel::showSample);
    connect(m_table, &SampleTable::activated, m_watch, &QPushButton::click);
    connect(m_view, &SampleView::playWanted, this, [this] { m_controller.play(m_table->current()->shown); });
    connect(m_watch, &QPushButton::clicked, this, [this] { m_controller.watch(m_table->current()->shown.sample); });
    connect(&state.model, &ModelState::opened, this, &QualityPanel::showReport);
    connect(&state.quality, &QualityState::changed, this, &QualityPanel::showReport);
    connect(&state.run, &RunState::stalenessChanged, this, &QualityPanel::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &QualityPanel::refresh);
    showReport();
}

QWidget* QualityPanel::buildDetails()
{
    m_watch->setObjectName("watchSample");
    m_watch->setText(tr("Watch This Sample"));
    m_watch->setToolTip(tr("Runs the plan on this sample alone, with every module measured."));
    auto* details = new QWidget;
    auto* row = new QHBoxLayout(details);
    row->setContentsMargins({});
    auto* input = new QVBoxLayout;
    input->addWidget(m_view, 1);
    input->addWidget(m_watch);
    row->addLayout(input, 4);
    for (const auto& [answer, name] : {std::pair{m_reference, "referenceAnswer"}, {m_plan, "planAnswer"}}) {
        answer->setObjectName(name);
        answer->setAccessibleName(answer == m_plan ? tr("The plan's answer") : tr("The reference's answer"));
        answer->setFrameShape(QFrame::NoFrame);
        row->addWidget(answer, 3);
    }
    return details;
}

void QualityPanel::evaluate()
{
    try {
        m_state.quality.setMeasure(m_measure->measure());
        m_controller.evaluate();
    } catch (const Error& error) {
        m_verdict->display(qt(error.what()), severityColor(Severity::Error));
    }
}

void QualityPanel::showMetrics(const EvaluationReport& report)
{
    constexpr int kMeaningColumn = 1;
    std::vector<std::vector<std::string>> rows = report.table();
    const std::vector<MetricResult> metrics = report.metrics();
    for (std::size_t row = 0; row < rows.size(); ++row)
        rows[row].emplace(rows[row].begin() + kMeaningColumn,
                          row == 0 ? "What it measures" : metrics[row - 1].info().meaning);
    m_metrics->setRowCount(static_cast<int>(metrics.size()));
    m_metrics->setColumnCount(static_cast<int>(rows[0].size()));
    m_metrics->horizontalHeader()->setSectionResizeMode(kMeaningColumn, QHeaderView::Stretch);
    for (std::size_t row = 0; row < rows.size(); ++row) {
        for (std::size_t column = 0; column < rows[row].size(); ++column) {
            auto* cell = new QTableWidgetItem(qt(printable(rows[row][column])));
            cell->setTextAlignment((column <= kMeaningColumn ? Qt::AlignLeft : Qt::AlignRight) | Qt::AlignVCenter);
            if (row == 0) {
                m_metrics->setHorizontalHeaderItem(static_cast<int>(column), cell);
                continue;
            }
            const MetricResult& metric = metrics[row - 1];
            cell->setToolTip(plainToolTip({std::string(metric.info().meaning)}));
            if (column == 0 && metric.isWorse() && !metric.info().isLikeness)
                cell->setIcon(severityIcon(Severity::Warning));
            m_metrics->setItem(static_cast<int>(row - 1), static_cast<int>(column), cell);
        }
    }
    m_metrics->resizeColumnsToContents();
    for (int column = 0; column < m_metrics->columnCount(); ++column) {
        if (column != kMeaningColumn)
            m_metrics->setColumnWidth(column, m_metrics->columnWidth(column) + fontMetrics().height());
    }
    m_metrics->setFixedHeight(m_metrics->horizontalHeader()->sizeHint().height() +
                              m_metrics->verticalHeader()->length() + 2);
}

void QualityPanel::showReport()
{
    const QualityState::Result& result = m_state.quality.result();
    m_results->setVisible(result != nullptr);
    m_advice->setVisible(!result);
    m_table->setSamples(result ? result->report.changed() : std::vector<ChangedSample>());
    if (result) {
        const EvaluationReport& report = result->report;
        showMetrics(report);
        m_notes->setText(
            qt(printable(fmt::format("Evaluated {}. {}", report.runDescription(), fmt::join(report.notes(), " ")))));
        m_changes->setVisible(!report.changed().empty());
    }
    refresh();
}

void QualityPanel::showSample()
{
    const ChangedSample* change = m_table->current();
    if (!change)
        return;
    m_view->display(change->shown);
    const QString muted = "color:" + mutedText(palette()).name();
    const auto show = [&](QTextBrowser& view, const std::string& title, const std::string& answer,
                          const QColor& color) {
        const QString mark = "background-color:#38" + color.name().mid(1); // translucent, to suit either theme
        view.setHtml(styledText(title + '\n', muted) + styledText(change->shared) +
                     styledText(change->rest(answer), mark));
    };
    show(*m_reference, "Reference", change->reference, successColor());
    show(*m_plan, change->position ? fmt::format("Plan, differing from token {}", *change->position) : "Plan",
         change->plan, severityColor(Severity::Warning));
}

void QualityPanel::refresh()
{
    const bool isRunning = m_controller.jobs().isDoing(JobQueue::Kind::Evaluation);
    m_evaluate->setEnabled(m_controller.canUseSource());
    m_watch->setEnabled(m_controller.canUseSource());
    m_advice->setText(
        !m_state.model.model().source ? tr("Evaluating needs the live model. Open it by its name or its code.")
        : isRunning                   ? tr("The metrics appear after the first batch.")
                    : tr("Evaluate runs the plan and the reference on all the samples of the Data page.\n"
                         "It shows whether the metrics move beyond the noise, and which answers change."));
    const QualityState::Result& result = m_state.quality.result();
    if (!result) {
        m_verdict->hide();
        return;
    }
    const QString verdict = qt(printable(result->report.verdict()));
    const std::optional<Severity> severity = result->report.severity();
    if (m_state.quality.isStale())
        m_verdict->display(tr("The plan or the settings have changed since. Then: %1").arg(verdict),
                           severityColor(Severity::Note), tr("Evaluate Again"), [this] { m_evaluate->click(); });
    else if (isRunning)
        m_verdict->display(tr("So far: %1").arg(verdict), severityColor(Severity::Note));
    else
        m_verdict->display(verdict, verdictColor(severity));
    m_metrics->setEnabled(!m_state.quality.isStale());
}

} // namespace halfwise
