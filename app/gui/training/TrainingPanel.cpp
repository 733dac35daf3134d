#include "app/gui/training/TrainingPanel.h"

#include "app/gui/Style.h"
#include "app/gui/training/TrialList.h"

namespace halfwise {

TrainingPanel::TrainingPanel(Document& document, Workflow& workflow, QWidget* parent)
    : QWidget(parent), m_document(document), m_workflow(workflow)
{
    m_train->setObjectName("trainOrStop");
    m_train->setToolTip(tr("Trains a copy of the weights under the current plan. Exports never change."));
    m_save->setText(tr("Save Record…"));
    m_save->setToolTip(tr("Writes every measurement of the selected run to an HDF5 file."));
    m_verdict->setObjectName("trainingVerdict");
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
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->setSpacing(4);
    layout->addLayout(controls);
    layout->addWidget(m_verdict);
    layout->addLayout(m_pages, 1);

    Trials& trials = document.trials();
    connect(m_train, &QPushButton::clicked, this,
            [this, &trials] { trials.isRunning() ? m_workflow.jobs().cancel() : train(); });
    connect(m_recipe, &RecipeBar::returnPressed, this, &TrainingPanel::train);
    connect(m_recipe, &RecipeBar::planEdited, this, &TrainingPanel::editPlan);
    for (const auto change : {&Document::opened, &Document::planChanged})
        connect(&document, change, this, [this] { m_recipe->showPlan(m_document.plan()); });
    connect(m_steps, &StepPanel::trainingFixRequested, this, [this, &trials](TrainingFix fix) {
        if (!m_workflow.canTrain())
            return;
        const Recipe recipe = trials.current()->report.options.recipe;
        m_document.replacePlan(withTrainingFix(trials.current()->report.plan, fix), tr("apply a fix"));
        m_workflow.train(recipe);
    });
    connect(m_save, &QPushButton::clicked, this, &TrainingPanel::saveRequested);
    connect(&trials, &Trials::added, this,
            [this, &trials] { m_recipe->setRecipe(trials.current()->report.options.recipe); });
    connect(&trials, &Trials::changed, this, &TrainingPanel::refresh);
    connect(&document, &Document::opened, this, &TrainingPanel::refresh);
    connect(&workflow.jobs(), &JobRunner::busyChanged, this, &TrainingPanel::refresh);
    refresh();
}

QWidget* TrainingPanel::buildResults()
{
    auto* losses = new CurvePlot(m_document, CurvePlot::Quantity::Loss);
    losses->setObjectName("losses");
    losses->xAxis->setTickLabels(false); // the lowest plot names the steps of all
    m_scales->setObjectName("scales");
    Plot::link({losses, m_norms, m_scales});
    auto* curves = new QSplitter(Qt::Vertical);
    for (CurvePlot* plot : {losses, m_norms, m_scales}) {
        curves->addWidget(plot);
        connect(plot, &Plot::pointClicked, m_steps, &StepPanel::showStep);
    }
    curves->setSizes({5400, 2300, 2300});

    auto* list = new TrialList(m_document);
    connect(list, &TrialList::recipeAdopted, m_recipe, &RecipeBar::setRecipe);
    auto* details = new QSplitter(Qt::Vertical);
    details->addWidget(list);
    details->addWidget(m_steps);
    details->setSizes({2500, 7500});
    auto* page = new QSplitter;
    page->addWidget(curves);
    page->addWidget(details);
    page->setSizes({4600, 5400});
    for (QSplitter* splitter : {curves, details, page})
        splitter->setChildrenCollapsible(false);
    return page;
}

void TrainingPanel::train()
{
    try {
        if (m_workflow.canTrain() && editPlan())
            m_workflow.train(m_recipe->recipe());
    } catch (const Error& error) {
        emit m_workflow.failed(qt(error.what()));
    }
}

bool TrainingPanel::editPlan()
{
    try {
        if (const Plan plan = m_recipe->edited(m_document.plan()); m_document.tree() && plan != m_document.plan())
            m_document.replacePlan(plan, tr("change how the plan trains"));
        return true;
    } catch (const Error& error) {
        emit m_workflow.failed(qt(error.what()));
        return false;
    }
}

SnippetOptimizer TrainingPanel::optimizer() const
{
    try {
        return m_recipe->recipe().forSnippet();
    } catch (const Error&) {
        return {};
    }
}

void TrainingPanel::refresh()
{
    const Trials& trials = m_document.trials();
    const Trial* trial = trials.current();
    m_train->setText(trials.isRunning() ? tr("■ Stop") : tr("▶ Train"));
    m_train->setEnabled(trials.isRunning() || m_workflow.canTrain());
    m_recipe->setEnabled(m_document.canRun());
    m_save->setEnabled(trial && trial->record && m_workflow.acceptsJobs());
    m_pages->setCurrentIndex(trial ? 1 : 0);
    m_verdict->setVisible(trial != nullptr);
    if (!trial) {
        m_recipe->offerScale(std::nullopt);
        m_advice->setText(
            m_document.canRun()
                ? tr("Train a copy of the weights for some steps, beside the reference, to see whether the plan "
                     "learns.\n"
                     "Change the plan and train again to compare their curves. What you export stays as it is.")
            : m_document.isRecord()
                ? tr("This record holds no training run.")
                : tr("Training needs a model with a loss. Open one, or attach it to these weights."));
        return;
    }

    const bool anyScales = std::any_of(trials.all().begin(), trials.all().end(), [](const Trial& other) {
        return other.isShown && other.report.options.recipe.lossScale.kind != LossScale::Kind::None;
    });
    m_scales->setVisible(anyScales);
    m_norms->xAxis->setTickLabels(!anyScales);
    if (!trial->isRunning)
        m_recipe->offerScale(trial->report.outcome.advice.scale);
    showVerdict(*trial);
}

void TrainingPanel::showVerdict(const Trial& trial)
{
    const TrainingReport& report = trial.report;
    m_verdict->setMark(trial.isRunning       ? tr("Training")
                       : report.isComplete() ? QString()
                                             : tr("Stopped"),
                       {}, mutedText(palette()));
    if (report.steps.empty()) {
        m_verdict->display(tr("The model is being prepared for training."), severityColor(Severity::Note));
        return;
    }
    const Severity gravity = report.worstSeverity();
    const QColor color = gravity == Severity::Note ? successColor() : severityColor(gravity);
    if (const Finding* finding = report.outcome.breakdown ? &*report.outcome.breakdown : report.worstFinding())
        m_verdict->display(qt(report.verdict()), color, tr("Show the Step"),
                           [this, place = *finding] { m_steps->showPlaceOf(place); });
    else
        m_verdict->display(qt(report.verdict()), color);
}

} // namespace halfwise
