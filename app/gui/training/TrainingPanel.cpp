#include "app/gui/training/TrainingPanel.h"

#include "app/gui/training/TrainingRunList.h"
#include "app/gui/widgets/NextStep.h"
#include "app/gui/widgets/Style.h"

namespace halfwise {

TrainingPanel::TrainingPanel(WindowState& state, TrainingController& controller, QWidget* parent)
    : QWidget(parent), m_state(state), m_controller(controller)
{
    m_train->setObjectName("trainOrStop");
    m_train->setToolTip(tr("Trains a copy of the weights under the current plan. Exports never change."));
    m_save->setText(tr("Save…"));
    m_save->setAccessibleName(tr("Save the record"));
    m_save->setToolTip(tr("Writes every measurement of the selected run to an HDF5 file."));
    m_snapshot->setObjectName("openSnapshot");
    m_snapshot->setText(tr("Open the Snapshot"));
    m_snapshot->setToolTip(tr("Opens the call that failed, with its inputs and weights, to try fixes on it."));
    m_refusal->setObjectName("trainingRefusal");
    m_verdict->setObjectName("trainingVerdict");
    m_verdict->layout()->addWidget(m_snapshot);
    markAsNextStep(*m_snapshot);
    m_advice->setAlignment(Qt::AlignCenter);
    m_advice->setWordWrap(true);
    m_advice->setFrameShape(QFrame::StyledPanel);
    m_advice->setBackgroundRole(QPalette::Base);
    m_advice->setAutoFillBackground(true);
    m_pages->addWidget(m_advice);
    m_pages->addWidget(buildResults());

    auto* controls = new QHBoxLayout;
    controls->setContentsMargins(0, 4, 0, 0);
    controls->addWidget(m_train);
    controls->addSpacing(4);
    m_recipe->setMinimumWidth(1); // in a narrow window it gives way, so that the tree does not have to
    controls->addWidget(m_recipe);
    controls->addStretch();
    controls->addWidget(m_save);
    QVBoxLayout* layout = panelLayout(this);
    layout->addLayout(controls);
    layout->addWidget(m_refusal);
    layout->addWidget(m_verdict);
    layout->addLayout(m_pages, 1);

    TrainingRuns& runs = state.training;
    connect(m_train, &QPushButton::clicked, this,
            [this, &runs] { runs.isRunning() ? m_controller.jobs().cancel() : train(); });
    connect(m_recipe, &RecipeBar::returnPressed, this, &TrainingPanel::train);
    connect(m_recipe, &RecipeBar::planEdited, this, &TrainingPanel::editPlan);
    connect(&state.model, &ModelState::opened, this, [this] { m_recipe->showPlan(m_state.plan.current()); });
    connect(&state.plan, &PlanState::changed, this, [this] { m_recipe->showPlan(m_state.plan.current()); });
    connect(m_steps, &StepPanel::trainingFixRequested, this, [this, &runs](TrainingFix fix, const Finding& finding) {
        if (!m_controller.canRunModel())
            return;
        const Recipe recipe = runs.current()->report.options.recipe;
        m_controller.messages().attempt([&] { // an earlier run's plan may name modules that the model has lost
            m_state.plan.replace(withTrainingFix(runs.current()->report.plan, fix, finding), tr("apply a fix"));
            m_controller.train(recipe);
        });
    });
    connect(m_save, &QToolButton::clicked, this, &TrainingPanel::saveRequested);
    connect(m_snapshot, &QPushButton::clicked, this, &TrainingPanel::snapshotRequested);
    connect(&runs, &TrainingRuns::added, this, [this, &runs] {
        if (!runs.current()->program())
            m_recipe->setRecipe(runs.current()->report.options.recipe);
    });
    connect(&state.plan, &PlanState::changed, this, &TrainingPanel::refresh);
    connect(&runs, &TrainingRuns::changed, this, &TrainingPanel::refresh);
    connect(&state.model, &ModelState::opened, this, &TrainingPanel::refresh);
    connect(&controller.jobs(), &JobQueue::busyChanged, this, &TrainingPanel::refresh);
    refresh();
}

QWidget* TrainingPanel::buildResults()
{
    m_peaks->setObjectName("peaks");
    m_losses->setObjectName("losses");
    m_losses->xAxis->setTickLabels(false); // the lowest plot names the steps of all
    m_scales->setObjectName("scales");
    Plot::link({m_losses, m_peaks, m_norms, m_scales, &m_steps->headroomMap()});
    for (const CurvePlot* plot : {m_losses, m_norms, m_scales})
        connect(plot, &Plot::pointClicked, m_steps, &StepPanel::showStep);
    QSplitter* curves = splitterOf(Qt::Vertical, {{m_losses, 30}, {m_peaks, 38}, {m_norms, 16}, {m_scales, 16}});

    auto* list = new TrainingRunList(m_state.plan, m_state.training);
    connect(list, &TrainingRunList::recipeAdopted, m_recipe, &RecipeBar::setRecipe);
    m_list = list;
    QSplitter* details = splitterOf(Qt::Vertical, {{list, 25}, {m_steps, 75}});
    return splitterOf(Qt::Horizontal, {{curves, 46}, {details, 54}});
}

void TrainingPanel::train()
{
    m_controller.messages().attempt([this] {
        if (m_controller.canRunModel() && editPlan())
            m_controller.train(m_recipe->recipe());
    });
}

bool TrainingPanel::editPlan()
{
    return m_controller.messages().attempt([this] {
        if (const Plan plan = m_recipe->edited(m_state.plan.current());
            m_state.model.tree() && plan != m_state.plan.current())
            m_state.plan.replace(plan, tr("change how the plan trains"));
    });
}

OptimizerSettings TrainingPanel::optimizer() const
{
    try {
        return m_recipe->recipe().optimizer;
    } catch (const Error&) {
        return {};
    }
}

void TrainingPanel::refresh()
{
    const TrainingRuns& runs = m_state.training;
    const TrainingRun* run = runs.current();
    m_train->setText(runs.isRunning() ? tr("■ Stop") : tr("▶ Train"));
    const bool hasFormats = m_state.model.canRun() && m_state.plan.current().hasFormats();
    m_train->setEnabled(runs.isRunning() || (m_controller.canRunModel() && !hasFormats));
    if (hasFormats)
        m_refusal->display(tr("Training takes no low-bit formats, which are for the finished model. Move their layers "
                              "back to a dtype's lane to train."),
                           severityColor(Severity::Note));
    else
        m_refusal->hide();
    m_recipe->setEnabled(m_state.model.canRun());
    m_train->setVisible(!m_state.model.isRecord());
    m_recipe->setVisible(!m_state.model.isRecord());
    m_snapshot->setVisible(m_state.model.isRecord() && run && run->program() && !run->program()->snapshot.empty());
    m_snapshot->setEnabled(m_controller.jobs().acceptsJobs()); // opening it would stop a script that is being watched
    m_save->setVisible(!m_state.model.isRecord());
    m_save->setEnabled(run && run->record && m_controller.jobs().acceptsJobs());
    m_pages->setCurrentIndex(run ? 1 : 0);
    m_verdict->setVisible(run != nullptr);
    if (!run) {
        m_recipe->offerScale(std::nullopt);
        m_advice->setText(
            m_state.model.canRun()
                ? tr("Train a copy of the weights for some steps, beside the reference, to see whether the plan "
                     "learns.\n"
                     "Change the plan and train again to compare their curves. What you export stays as it is.")
            : m_state.model.isRecord()
                ? tr("This record holds no training run.")
                : tr("Training needs a model with a loss. Open one, or attach it to these weights."));
        return;
    }

    const bool anyScales = std::any_of(runs.all().begin(), runs.all().end(), [](const TrainingRun& other) {
        return other.isShown && other.report.options.recipe.lossScale.kind != LossScale::Kind::None;
    });
    const bool isLoneProgram = run->program() && runs.all().size() == 1;
    m_list->setVisible(!isLoneProgram);
    const bool hasLoss = !isLoneProgram || std::ranges::any_of(run->report.steps, &StepSummary::hasLoss);
    m_losses->setVisible(hasLoss);
    m_norms->setVisible(hasLoss);
    m_scales->setVisible(hasLoss && anyScales);
    m_peaks->xAxis->setTickLabels(!hasLoss);
    m_norms->xAxis->setTickLabels(!anyScales);
    if (!run->isRunning)
        m_recipe->offerScale(run->report.outcome.advice.scale);
    showVerdict(*run);
}

void TrainingPanel::showVerdict(const TrainingRun& run)
{
    const TrainingReport& report = run.report;
    m_verdict->setMark(run.isRunning                               ? tr("Training")
                       : run.program() && run.program()->isRunning ? tr("Running")
                       : run.isEarlier()                           ? tr("Earlier code")
                       : report.isComplete()                       ? QString()
                                                                   : tr("Stopped"),
                       {}, mutedText(palette()));
    if (report.steps.empty() && !run.program()) {
        m_verdict->display(tr("The model is being prepared for training."), severityColor(Severity::Note));
        return;
    }
    const Severity gravity = report.worstSeverity();
    const QColor color = gravity == Severity::Note && !report.steps.empty() ? successColor() : severityColor(gravity);
    if (const Finding* finding = report.outcome.breakdown ? &*report.outcome.breakdown : report.worstFinding())
        m_verdict->display(qt(report.verdict()), color, tr("Show the Step"),
                           [this, place = *finding] { m_steps->showPlaceOf(place); });
    else
        m_verdict->display(qt(report.verdict()), color);
}

} // namespace halfwise
