#include "app/gui/shell/Pages.h"

#include "app/gui/data/DataPanel.h"
#include "app/gui/diff/DiffPanel.h"
#include "app/gui/errors/ErrorsPanel.h"
#include "app/gui/formats/FormatsPanel.h"
#include "app/gui/operations/OperationsPanel.h"
#include "app/gui/results/ResultsPanel.h"
#include "app/gui/weights/WeightsPanel.h"
#include "app/gui/widgets/plots/ModulePlot.h"

namespace halfwise {

Pages::Pages(WindowState& state, Controllers& controllers, WeightScan& scan, QWidget* parent)
    : QTabWidget(parent), m_state(state), m_controllers(controllers),
      m_formats(new FormatsPanel(state, controllers.search)),
      m_search(new SearchPanel(state, controllers.search, controllers.plans)),
      m_compare(new ComparePanel(state, controllers.comparison)),
      m_training(new TrainingPanel(state, controllers.training)),
      m_benchmark(new BenchmarkPanel(state.model, state.plan, state.benchmark, controllers.comparison)),
      m_quality(new QualityPanel(state, controllers.quality))
{
    auto* weights = new WeightsPanel(state, scan);
    auto* operations = new OperationsPanel(state);
    auto* results = new ResultsPanel(state);
    auto* errors = new ErrorsPanel(state);
    setDocumentMode(true);
    addTab(results, tr("&Activations"));
    addTab(operations, tr("&Operations"));
    addTab(errors, tr("&Errors"));
    addTab(weights, tr("&Weights"));
    addTab(m_formats, tr("Format&s"));
    addTab(new DiffPanel(state, controllers.comparison), tr("Diff"));
    addTab(new DataPanel(state, controllers.quality), tr("&Data"));
    addTab(m_quality, tr("&Quality"));
    addTab(m_search, tr("F&ind a Plan"));
    addTab(m_compare, tr("&Compare"));
    addTab(m_training, tr("&Training"));
    addTab(m_benchmark, tr("Time and &Memory"));
    auto* attach = new QToolButton(this);
    attach->setObjectName("attach");
    attach->setText(tr("Attach a Model…"));
    attach->setToolTip(tr("Weights alone cannot run. Name their model to see its activations."));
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

    connect(&state.selection, &Selection::operationsWanted, this, [=, this] { setCurrentWidget(operations); });
    connect(operations, &OperationsPanel::runRequested, this, &Pages::runRequested);
    connect(attach, &QToolButton::clicked, this, &Pages::sourceRequested);
    connect(results, &ResultsPanel::sourceRequested, this, &Pages::sourceRequested);
    connect(results, &ResultsPanel::runRequested, this, &Pages::runRequested);
    connect(errors, &ErrorsPanel::runRequested, this, &Pages::runRequested);
    connect(results, &ResultsPanel::fixRequested, &controllers.runs, &RunController::applyFix);
    connect(m_benchmark, &BenchmarkPanel::measureRequested, this, &Pages::measure);
    connect(m_training, &TrainingPanel::saveRequested, this, &Pages::saveRequested);
    connect(m_training, &TrainingPanel::snapshotRequested, &controllers.opening, &OpeningController::openSnapshot);

    const auto offerAttaching = [=, this, &state, &controllers] {
        results->setActivity(controllers.jobs.isDoing(JobQueue::Kind::Attachment), controllers.jobs.isRunningModel());
        const bool offers = state.model.isBareCheckpoint() && !controllers.jobs.isDoing(JobQueue::Kind::Attachment);
        setCornerWidget(offers ? attach : nullptr); // a hidden one would still take room from the tabs
        attach->setVisible(offers);
    };
    connect(&controllers.jobs, &JobQueue::busyChanged, this, offerAttaching);
    connect(&state.model, &ModelState::opened, this, [=, this, &state] {
        const bool isNew = std::exchange(m_title, state.model.title()) != state.model.title();
        if (state.model.isBareCheckpoint())
            setCurrentWidget(weights);
        else if (isNew || state.model.isRecord())
            setCurrentWidget(results);
        setTabEnabled(indexOf(weights), !state.model.isRecord());
        m_turnsToResults = m_turnsToResults || isNew;
        offerAttaching();
    });
    connect(this, &QTabWidget::currentChanged, this, [this] { m_turnsToResults = false; });
    connect(&controllers.runs, &RunController::started, this, [this] {
        m_turnsToResults = m_turnsToResults || !m_controllers.jobs.isDoing(JobQueue::Kind::AutomaticRun);
    });
    connect(&state.run, &RunState::changed, this, [=, this, &state] {
        if (state.run.figures() && !state.run.isStale() && std::exchange(m_turnsToResults, false) &&
            currentWidget() != errors && currentWidget() != operations)
            setCurrentWidget(results);
    });
    connect(&state.training, &TrainingRuns::added, this, [this] { setCurrentWidget(m_training); });
}

void Pages::search()
{
    const bool knowsGoal = currentWidget() == m_search || m_state.search.report();
    setCurrentWidget(m_search);
    if (knowsGoal)
        m_search->search();
}

void Pages::evaluate()
{
    setCurrentWidget(m_quality);
    m_quality->evaluate();
}

void Pages::estimateFormats()
{
    setCurrentWidget(m_formats);
    m_controllers.search.estimateHarms();
}

void Pages::namePlan()
{
    setCurrentWidget(m_compare);
    m_compare->focusName();
}

void Pages::measure()
{
    setCurrentWidget(m_benchmark);
    m_controllers.comparison.benchmark(m_training->optimizer());
}

std::optional<OptimizerSettings> Pages::optimizer() const
{
    const Plan& plan = m_state.plan.current();
    const bool trains = currentWidget() == m_training || !m_state.training.all().empty() || plan.autocast ||
                        plan.masterWeights || plan.lossScale != LossScale();
    return trains ? std::optional(m_training->optimizer()) : std::nullopt;
}

} // namespace halfwise
