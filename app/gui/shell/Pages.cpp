#include "app/gui/shell/Pages.h"

#include "app/gui/data/DataPanel.h"
#include "app/gui/diff/DiffPanel.h"
#include "app/gui/errors/ErrorsPanel.h"
#include "app/gui/formats/FormatsPanel.h"
#include "app/gui/graph/GraphPanel.h"
#include "app/gui/operations/OperationsPanel.h"
#include "app/gui/results/ActivationsPanel.h"
#include "app/gui/weights/WeightsPanel.h"
#include "app/gui/widgets/plots/ModulePlot.h"

#include <QAction>

namespace halfwise {
namespace {

struct PageRow {
    Pages::Step step;
    const char* title; ///< With Alt, the marked letter turns to the page.
};

/// A row for each enumerator of `Pages::Page`.
constexpr auto kPageRows = [] {
    using enum Pages::Step;
    return std::to_array<PageRow>({{Inspect, "&Weights"},
                                   {Inspect, "&Data"},
                                   {Inspect, "Diff"},
                                   {Cause, "&Graph"},
                                   {Cause, "&Activations"},
                                   {Cause, "&Operations"},
                                   {Cause, "&Errors"},
                                   {Cause, "&Training"},
                                   {Plan, "F&ind a Plan"},
                                   {Plan, "Format&s"},
                                   {Plan, "&Compare"},
                                   {Check, "&Quality"},
                                   {Check, "Time and &Memory"}});
}();

Pages::Step stepOfPage(int index)
{
    return kPageRows.at(static_cast<std::size_t>(index)).step;
}

} // namespace

Pages::Pages(WindowState& state, Controllers& controllers, WeightScan& scan, QWidget* parent)
    : QTabWidget(parent), m_state(state), m_controllers(controllers),
      m_formats(new FormatsPanel(state, controllers.search)),
      m_search(new SearchPanel(state, controllers.search, controllers.plans)),
      m_compare(new ComparePanel(state, controllers.comparison)),
      m_training(new TrainingPanel(state, controllers.training)),
      m_benchmark(new BenchmarkPanel(state.model, state.plan, state.benchmark, controllers.comparison)),
      m_quality(new QualityPanel(state, controllers.quality))
{
    auto* operations = new OperationsPanel(state);
    auto* activations = new ActivationsPanel(state);
    auto* errors = new ErrorsPanel(state);
    const std::array<QWidget*, kPageRows.size()> pages{new WeightsPanel(state, scan),
                                                       new DataPanel(state, controllers.quality),
                                                       new DiffPanel(state, controllers.comparison),
                                                       new GraphPanel(state),
                                                       activations,
                                                       operations,
                                                       errors,
                                                       m_training,
                                                       m_search,
                                                       m_formats,
                                                       m_compare,
                                                       m_quality,
                                                       m_benchmark};
    setDocumentMode(true);
    for (std::size_t index = 0; index < pages.size(); ++index)
        addTab(pages.at(index), tr(kPageRows.at(index).title).remove('&'));
    connect(this, &QTabWidget::currentChanged, this, &Pages::showTabsOfStep);
    turnTo(Page::Graph);

    tabBar()->setAccessibleName(tr("Pages"));
    std::vector<Plot*> alongDepth;
    for (const QWidget* page : std::initializer_list<QWidget*>{activations, operations, errors}) {
        for (ModulePlot* plot : page->findChildren<ModulePlot*>())
            alongDepth.push_back(plot);
    }
    Plot::link(alongDepth);
    for (Plot* plot : findChildren<Plot*>())
        connect(plot, &Plot::saveWanted, this, [this, plot] { emit plotSaveRequested(*plot); });

    connect(&state.selection, &Selection::operationsWanted, this, [=, this] { setCurrentWidget(operations); });
    connect(operations, &OperationsPanel::runRequested, this, &Pages::runRequested);
    connect(errors, &ErrorsPanel::runRequested, this, &Pages::runRequested);
    connect(m_benchmark, &BenchmarkPanel::measureRequested, this, &Pages::measure);
    connect(m_search, &SearchPanel::checkRequested, this, &Pages::evaluate);
    connect(&controllers.search, &SearchController::started, this, [this] { setCurrentWidget(m_search); });
    connect(&controllers.comparison, &ComparisonController::diffStarted, this,
            [this] { setCurrentWidget(findChild<DiffPanel*>()); });
    connect(m_training, &TrainingPanel::saveRequested, this, &Pages::saveRequested);
    connect(m_training, &TrainingPanel::snapshotRequested, &controllers.opening, &OpeningController::openSnapshot);
    followResults();
}

void Pages::followResults()
{
    connect(&m_state.model, &ModelState::opened, this, [this] {
        const ModelState& model = m_state.model;
        const bool isNew = std::exchange(m_title, model.title()) != model.title();
        if (model.isBareCheckpoint())
            turnTo(Page::Weights);
        else if (isNew || model.isRecord())
            turnTo(Page::Graph);
        setTabEnabled(static_cast<int>(Page::Weights), !model.isRecord());
        m_turnsToResults = m_turnsToResults || isNew;
    });
    connect(this, &QTabWidget::currentChanged, this, [this] { m_turnsToResults = false; });
    connect(&m_controllers.runs, &RunController::started, this, [this] {
        m_turnsToResults = m_turnsToResults || !m_controllers.jobs.isDoing(JobQueue::Kind::AutomaticRun);
    });
    connect(&m_state.run, &RunState::changed, this, [this] {
        if (m_state.run.figures() && !m_state.run.isStale() && std::exchange(m_turnsToResults, false) && !showsRun())
            turnTo(Page::Graph);
    });
    connect(&m_state.training, &TrainingRuns::added, this, [this] { turnTo(Page::Training); });
}

Pages::Step Pages::step() const
{
    return stepOfPage(currentIndex());
}

void Pages::turnTo(Step step)
{
    int page = m_lastPages.contains(step)
                   ? m_lastPages[step]
                   : static_cast<int>(std::ranges::find(kPageRows, step, &PageRow::step) - kPageRows.begin());
    while (!isTabEnabled(page))
        ++page;
    setCurrentIndex(page);
}

void Pages::showTabsOfStep()
{
    m_lastPages[step()] = currentIndex();
    if (!isTabVisible(currentIndex())) // Qt would turn to the first tab that is made visible
        tabBar()->setTabVisible(currentIndex(), true);
    for (int index = 0; index < count(); ++index) {
        // Qt forgets to lay the tabs out if the last call changes nothing.
        if (const bool isShown = stepOfPage(index) == step(); isShown != isTabVisible(index))
            setTabVisible(index, isShown);
    }
}

QList<QAction*> Pages::pageActions()
{
    QList<QAction*> actions;
    for (int index = 0; index < count(); ++index) {
        const QString title = tr(kPageRows.at(static_cast<std::size_t>(index)).title);
        QAction* action = actions.emplace_back(new QAction(title, this));
        action->setShortcut(QKeySequence::mnemonic(title));
        connect(action, &QAction::triggered, this, [this, index] {
            if (isTabEnabled(index))
                setCurrentIndex(index);
        });
    }
    return actions;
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
