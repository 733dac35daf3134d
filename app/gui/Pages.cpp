#include "app/gui/Pages.h"

#include "app/gui/plots/ModulePlot.h"
#include "app/gui/results/ErrorsPanel.h"
#include "app/gui/results/OperationsPanel.h"
#include "app/gui/results/ResultsPanel.h"
#include "app/gui/weights/WeightsPanel.h"

namespace halfwise {

Pages::Pages(Document& document, Workflow& workflow, WeightScan& scan, QWidget* parent)
    : QTabWidget(parent), m_document(document), m_workflow(workflow), m_search(new SearchPanel(document, workflow)),
      m_compare(new ComparePanel(document, workflow)), m_training(new TrainingPanel(document, workflow)),
      m_gains(new GainsPanel(document, workflow))
{
    auto* weights = new WeightsPanel(document, scan);
    auto* operations = new OperationsPanel(document);
    auto* results = new ResultsPanel(document);
    auto* errors = new ErrorsPanel(document);
    setDocumentMode(true);
    addTab(results, tr("&Activations"));
    addTab(operations, tr("&Operations"));
    addTab(errors, tr("&Errors"));
    addTab(weights, tr("&Weights"));
    addTab(m_search, tr("F&ind a Plan"));
    addTab(m_compare, tr("&Compare"));
    addTab(m_training, tr("&Training"));
    addTab(m_gains, tr("Time and &Memory"));
    auto* attach = new QToolButton;
    attach->setObjectName("attach");
    attach->setText(tr("Attach a Model…"));
    attach->setToolTip(tr("Weights alone cannot run. Name their model to see its activations."));
    setCornerWidget(attach);
    attach->hide();

    tabBar()->setAccessibleName(tr("Pages"));
    std::vector<Plot*> alongDepth;
    for (const QWidget* page : std::initializer_list<QWidget*>{results, operations, errors}) {
        for (ModulePlot* plot : page->findChildren<ModulePlot*>())
            alongDepth.push_back(plot);
    }
    Plot::link(alongDepth);
    for (Plot* plot : findChildren<Plot*>())
        connect(plot, &Plot::saveWanted, this, [this, plot] { emit plotSaveRequested(*plot); });

    connect(&document, &Document::operationsWanted, this, [=, this] { setCurrentWidget(operations); });
    connect(operations, &OperationsPanel::runRequested, this, &Pages::runRequested);
    connect(attach, &QToolButton::clicked, this, &Pages::sourceRequested);
    connect(results, &ResultsPanel::sourceRequested, this, &Pages::sourceRequested);
    connect(results, &ResultsPanel::runRequested, this, &Pages::runRequested);
    connect(errors, &ErrorsPanel::runRequested, this, &Pages::runRequested);
    connect(results, &ResultsPanel::fixRequested, &workflow, &Workflow::applyFix);
    connect(m_gains, &GainsPanel::measureRequested, this, &Pages::measure);
    connect(m_training, &TrainingPanel::saveRequested, this, &Pages::saveRequested);

    const auto offerAttaching = [=, &document, &workflow] {
        results->setActivity(workflow.isAttaching(), workflow.isRunning());
        attach->setVisible(document.tree() && !document.canRun() && !document.isRecord() && !workflow.isAttaching());
    };
    connect(&workflow.jobs(), &JobRunner::busyChanged, this, offerAttaching);
    connect(&document, &Document::opened, this, [=, this, &document] {
        const bool isNew = std::exchange(m_title, document.title()) != document.title();
        if (!document.canRun() && !document.isRecord())
            setCurrentWidget(weights);
        else if (isNew || document.isRecord())
            setCurrentWidget(results);
        setTabEnabled(indexOf(weights), !document.isRecord());
        m_turnsToResults = m_turnsToResults || isNew;
        offerAttaching();
    });
    connect(this, &QTabWidget::currentChanged, this, [this] { m_turnsToResults = false; });
    connect(&workflow, &Workflow::runStarted, this,
            [this] { m_turnsToResults = m_turnsToResults || !m_workflow.isRunningUnasked(); });
    connect(&document, &Document::reportChanged, this, [=, this, &document] {
        if (document.figures() && !document.isReportStale() && std::exchange(m_turnsToResults, false) &&
            currentWidget() != errors && currentWidget() != operations)
            setCurrentWidget(results);
    });
    connect(&document.trials(), &Trials::added, this, [this] { setCurrentWidget(m_training); });
}

void Pages::search()
{
    const bool knowsGoal = currentWidget() == m_search || m_document.search();
    setCurrentWidget(m_search);
    if (knowsGoal)
        m_search->search();
}

void Pages::namePlan()
{
    setCurrentWidget(m_compare);
    m_compare->focusName();
}

void Pages::measure()
{
    setCurrentWidget(m_gains);
    m_workflow.measure(m_training->optimizer());
}

std::optional<SnippetOptimizer> Pages::optimizer() const
{
    const Plan& plan = m_document.plan();
    const bool trains = currentWidget() == m_training || !m_document.trials().all().empty() || plan.autocast ||
                        plan.masterWeights || plan.lossScale != LossScale();
    return trains ? std::optional(m_training->optimizer()) : std::nullopt;
}

} // namespace halfwise
