// The part of the workflow that saves the user's work and takes it up again.

#include "app/gui/Workflow.h"

#include "app/gui/Style.h"
#include "core/base/AtomicFile.h"
#include "core/base/Text.h"
#include "core/plan/CarryOver.h"
#include "core/report/html/HtmlReport.h"

#include <QFileInfo>

namespace halfwise {

void Workflow::openProject(const QString& file)
{
    try {
        const Project project = Project::load(file.toStdString());
        const auto proceed = [=, this] {
            if (acceptsJobs())
                openProject(project, Origin::File, QFileInfo(file).absoluteFilePath());
        };
        const auto trust = [=, this, plan = m_document.plan(), named = m_document.shelf().plans()] {
            plan == m_document.plan() && named == m_document.shelf().plans() ? proceed() : emit consentWanted(proceed);
        };
        if (const std::vector<std::string> programs = project.programs(); !programs.empty())
            emit offered(
                tr("%1 runs %2. Open it only if you trust that.").arg(fileName(file), qt(listing(programs, 4))),
                Severity::Warning, tr("Trust and Open"), trust);
        else
            proceed();
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::openProject(const Project& project, Origin origin, const QString& file)
{
    if (origin == Origin::History && !project.runs) { // which attaches their model, and brings an export's plan
        open(project.model);
        return;
    }
    m_recordsToAdd.clear();
    start(tr("Opening %1").arg(qt(project.title)), Job::Opening, [=, this](const Progress& progress) {
        const CaptureRequest& named = project.model;
        const OpenModel opened =
            project.runs ? m_runner.open(quickestName(named, project.engine), project.engine, origin == Origin::History,
                                         progress)
                         : OpenModel{{named.source}, std::make_shared<const ModuleTree>(openCheckpoint(named.source))};
        return [=, this, shown = project]() mutable {
            if (!project.model.python.empty())
                setPython(project.model.python);
            if (project.runs)
                setEngine(project.engine);
            if (origin == Origin::History)
                shown.plan = opened.carried;
            else
                m_document.setRunOptions(project.options);
            showPlans(opened, shown, {{}, file, origin != Origin::Recovery}, std::nullopt);
            if (origin == Origin::Recovery)
                emit recovered();
        };
    });
}

void Workflow::showPlans(const OpenModel& opened, Project project, Document::Keeping keeping,
                         const std::optional<std::string>& set)
{
    std::vector<std::string> lost;
    const auto fit = [&](Plan& plan) {
        try {
            if (!set) {
                resolve(plan, *opened.tree);
                return;
            }
        } catch (const Error&) { // the model has changed since, and the warning below says so
        }
        plan = carriedOver(plan, *opened.tree, lost, set.value_or(""));
    };
    fit(project.plan);
    for (NamedPlan& named : project.plans)
        fit(named.plan);
    keeping.plans = project.plans;
    m_document.open(opened.model, opened.tree, qt(project.title.empty() ? project.model.source : project.title),
                    keeping.isSaved ? project.plan : Plan(), keeping);
    if (!keeping.isSaved)
        m_document.replacePlan(project.plan, tr("carry the plan over"));
    if (!lost.empty())
        emit warned(tr("The model has other names, so %1 could not be carried over, such as %2.")
                        .arg(qt(formatCount(lost.size(), "rule", "rules")), qt(lost[0])));
}

InputFiles Workflow::inputFiles(bool withProject) const
{
    InputFiles inputs = filesBesideModel(withProject);
    if (m_document.tree())
        inputs.add(m_document.model(), m_document.tree()->checkpoint());
    return inputs;
}

InputFiles Workflow::filesBesideModel(bool withProject) const
{
    InputFiles inputs;
    if (withProject)
        inputs.add(m_document.projectFile().toStdString());
    for (const Trial& trial : m_document.trials().all()) {
        if (const auto file = trial.record ? trial.record->source() : nullptr)
            inputs.add(file->path());
    }
    return inputs;
}

bool Workflow::saveProject(const QString& file)
{
    try {
        inputFiles(false).checkOutput("The project", file.toStdString());
        m_document.project().save(file.toStdString());
        m_document.markSaved(QFileInfo(file).absoluteFilePath());
        emit succeeded(tr("Saved the project as %1.").arg(fileName(file)));
        return true;
    } catch (const Error& error) {
        emit failed(qt(error.what()));
        return false;
    }
}

void Workflow::saveReport(const QString& path)
{
    HtmlReport report{m_document.title().toStdString(), m_document.tree(), m_document.plan()};
    if (m_document.report()) {
        report.run = *m_document.report();
        report.plan = m_document.reportedPlan();
    }
    for (const Trial& trial : m_document.trials().all()) {
        if (trial.isShown && !trial.report.steps.empty())
            report.trainings.push_back(trial.report);
    }
    if (const PlanShelf& shelf = m_document.shelf(); !shelf.plans().empty())
        report.comparison = PlanFigures::table(shelf.figuresOf(shelf.withCurrent(m_document.plan()), *report.tree));
    try {
        inputFiles().checkOutput("The report", path.toStdString());
        saveText(path.toStdString(), report.page());
        if (m_document.report() && m_document.isReportStale())
            emit warned(
                tr("Saved %1, which shows the last run and its plan. %2").arg(fileName(path), m_document.staleness()));
        else
            emit succeeded(
                tr("Saved the report as %1. It quotes lines of code with their paths, and has no weights or samples.")
                    .arg(fileName(path)));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

} // namespace halfwise
