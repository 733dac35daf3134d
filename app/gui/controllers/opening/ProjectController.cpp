#include "app/gui/controllers/opening/ProjectController.h"

#include "app/jobs/OpenJob.h"
#include "app/jobs/exporting/SaveJob.h"
#include "core/base/Text.h"

namespace halfwise {

void ProjectController::open(const QString& file)
{
    m_files.read(tr("Reading %1").arg(fileNameOf(file)), [=, this] {
        const Project project = Project::load(file.toStdString());
        return [=, this, programs = project.programs()] { openIfTrusted(project, file, programs); };
    });
}

void ProjectController::openIfTrusted(const Project& project, const QString& file,
                                      const std::vector<std::string>& programs)
{
    const auto proceed = [=, this] {
        if (m_jobs.acceptsJobs())
            open(project, Origin::File, QFileInfo(file).absoluteFilePath());
    };
    // The user may edit the plans while the warning shows, and has not agreed to lose those edits.
    const auto trust = [=, this, plan = m_state.plan.current(), named = m_state.namedPlans.all()] {
        plan == m_state.plan.current() && named == m_state.namedPlans.all() ? proceed() : emit consentWanted(proceed);
    };
    if (programs.empty())
        proceed();
    else
        m_messages.warn(
            About::Request,
            tr("%1 runs %2. Open it only if you trust that.").arg(fileNameOf(file), qt(listing(programs, 4))),
            {tr("Trust and Open"), trust});
}

void ProjectController::open(const Project& project, Origin origin, const QString& file)
{
    m_records.addAfterOpening({});
    const auto job = [=, this](const Progress& progress) {
        const OpenModel opened = openProjectModel(m_engines, project, origin == Origin::Recents, progress);
        return [=, this, shown = project]() mutable {
            if (!project.model.python.empty())
                m_state.settings.setPython(project.model.python);
            if (project.runs)
                m_state.settings.setEngine(project.engine);
            if (origin == Origin::Recents)
                shown.plan = opened.carried;
            else
                m_state.settings.setRun(project.settings);
            show(opened, shown, file, origin != Origin::Recovery);
            if (origin == Origin::Recovery)
                emit recovered();
        };
    };
    m_jobs.start(tr("Opening %1").arg(qt(project.title)), job, JobQueue::Kind::Opening);
}

void ProjectController::show(const OpenModel& opened, Project project, const QString& file, bool isSaved)
{
    PlanCarrier carrier(*opened.tree);
    const auto fit = [&](Plan& plan, const std::string& name) {
        try {
            resolve(plan, *opened.tree);
        } catch (const Error&) { // the model has changed since the plan was saved, and the warning below says so
            plan = carrier.carry(plan, name);
        }
    };
    fit(project.plan, {});
    for (NamedPlan& named : project.plans)
        fit(named.plan, named.name);
    m_state.open(opened.model, opened.tree, qt(project.title.empty() ? project.model.source : project.title),
                 isSaved ? project.plan : Plan(), {file, isSaved, project.plans});
    if (!isSaved)
        m_state.plan.replace(project.plan, tr("carry the plan over"));
    if (carrier.hasLostAny())
        m_messages.warn(About::Plan, carrier.lostText());
}

void ProjectController::save(const QString& file, const std::function<void()>& then)
{
    const auto job = [=, this, deferred = m_state.deferredProject(),
                      inputs = m_state.inputFiles(false)](const Progress& progress) {
        inputs.checkOutput("The project", file.toStdString());
        const Project project = deferred();
        progress.throwIfCancelled();
        project.save(file.toStdString());
        return [=, this] {
            // Work that has been edited while the file was written is still unsaved.
            if (qt(project.title) == m_state.model.title() && project.plan == m_state.plan.current() &&
                project.plans == m_state.namedPlans.all() && project.settings == m_state.settings.run())
                m_state.project.markSaved(QFileInfo(file).absoluteFilePath());
            m_messages.succeed(tr("Saved the project as %1.").arg(fileNameOf(file)));
            if (then)
                then();
        };
    };
    m_files.start(tr("Saving %1").arg(fileNameOf(file)), job);
}

void ProjectController::saveReport(const QString& path)
{
    HtmlReport report{m_state.model.title().toStdString(), m_state.model.tree(), m_state.plan.current()};
    const RunResult* last = m_state.run.result();
    if (last) {
        report.run = last->report;
        report.plan = last->provenance.plan;
    }
    if (const QualityState::Result& quality = m_state.quality.result();
        quality && quality->provenance.matches(report.plan))
        report.evaluation = quality->report;
    for (const TrainingRun& run : m_state.training.all()) {
        if (run.isShown && !run.report.steps.empty())
            report.trainings.push_back(run.report);
    }
    if (const NamedPlans& named = m_state.namedPlans; !named.all().empty())
        report.comparison = PlanFigures::table(named.figuresOf(named.withCurrent()));
    const QString staleness = last ? m_state.run.staleness() : QString();
    const bool quotesSamples = report.evaluation && !report.evaluation->changed().empty();
    auto job = [=, this, report = std::move(report), inputs = m_state.inputFiles()](const Progress& progress) {
        saveHtmlReport(report, path.toStdString(), inputs, progress);
        return [=, this, name = fileNameOf(path)] {
            if (!staleness.isEmpty())
                m_messages.warn(About::Outcome,
                                tr("Saved %1, which shows the last run and its plan. %2").arg(name, staleness));
            else if (quotesSamples)
                m_messages.succeed(
                    tr("Saved the report as %1. It quotes lines of code with their paths, and the samples "
                       "whose answer changed.")
                        .arg(name));
            else
                m_messages.succeed(tr("Saved the report as %1. It quotes lines of code with their paths, and has no "
                                      "weights or samples.")
                                       .arg(name));
        };
    };
    m_files.start(tr("Saving %1").arg(fileNameOf(path)), std::move(job));
}

} // namespace halfwise
