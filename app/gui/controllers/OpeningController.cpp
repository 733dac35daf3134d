#include "app/gui/controllers/OpeningController.h"

#include "app/gui/controllers/Controllers.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/graph/Graph.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

void postNotes(Messages& messages, const std::vector<std::string>& notes)
{
    if (!notes.empty())
        messages.note(qt(fmt::format("{}", fmt::join(notes, "\n"))));
}

} // namespace

void OpeningController::open(const CaptureRequest& given, const QStringList& records)
{
    if (given.source.ends_with(Project::kExtension)) {
        m_others.projects.open(qt(given.source));
        return;
    }
    m_others.records.addAfterOpening(records);
    m_messages.attempt([&] {
        const bool isHere = m_state.settings.engine().empty() || QFileInfo::exists(qt(given.source));
        if (isHere || given.source.ends_with(".py") || exampleNamed(given.source)) // a server checks the rest
            checkRevision(given);
        CaptureRequest request = isHere ? withinPipeline(given) : given;
        request.python = m_state.settings.python();
        if (const std::filesystem::path file = request.source; file.filename() == kPipelineIndex)
            request.source = std::filesystem::absolute(file).parent_path();
        QStringList components;
        for (const std::string& component : pipelineComponents(snapshotOf(request.source)))
            components += qt(component);
        const CaptureRequest source = sourceBeside(request).value_or(request);
        const bool namesOnlyModel =
            request.data.empty() && request.inputs.empty() && request.weights.empty() && !request.choosesSamples();
        if (const std::optional<Example> example = exampleNamed(request.source); example && namesOnlyModel)
            openExample(*example);
        else if (!components.isEmpty())
            emit componentWanted(request, components);
        else if (request.source.ends_with(".py"))
            emit classWanted(request);
        else if (!isHere && namesOnlyModel && (request.source.ends_with(".h5") || request.source.ends_with(".hdf5")))
            openRemoteRecord(request.source);
        else if (namesCheckpoint(request) && !request.choosesSamples() && request.adapter.empty())
            openCheckpointFile(request.source, std::nullopt);
        else
            openToRun(source, titleOf(source), {}, {});
    });
}

void OpeningController::openRecent(const Project& project, const QString& file)
{
    if (!file.isEmpty())
        m_others.projects.open(file);
    else if (project.runs)
        m_others.projects.open(project, ProjectController::Origin::Recents);
    else // opening a checkpoint afresh attaches its model, and brings an export's plan
        open(project.model);
}

void OpeningController::openCheckpointFile(const std::filesystem::path& path, const std::optional<Plan>& plan)
{
    const auto job = [=, this](const Progress& /*progress*/) -> JobQueue::Completion {
        const auto tree = std::make_shared<const ModuleTree>(openCheckpoint(path));
        if (Record::isRecord(tree->checkpoint()))
            return [this, opened = openRecord(tree->checkpoint().path())] { m_others.records.show(opened); };
        std::vector<std::string> notes = tree->checkpoint().notes;
        if (const std::optional<std::string> obstacle = whyGraphCannotRun(tree->checkpoint()))
            notes.push_back(*obstacle);
        if (plan)
            resolve(*plan, *tree); // throws if the plan no longer fits
        const Plan exported = plan ? Plan() : startingPlan(*tree, notes);
        if (!exported.rules.empty())
            notes.push_back(fmt::format("This is {}, and it opens with its plan of {}.",
                                        tree->checkpoint().hasGraph ? "a snapshot" : "an export",
                                        formatCount(exported.rules.size(), "rule", "rules")));
        return [=, this, attaches = isWorthCapturing(tree->checkpoint())] {
            m_state.open({tree->checkpoint().path()}, tree, qt(nameOf(tree->checkpoint())), exported);
            if (plan)
                m_state.plan.replace(*plan, tr("carry the plan over"));
            postNotes(m_messages, notes);
            if (attaches)
                m_others.attaching.attachFromConfiguration();
            m_others.engine.moveModel();
        };
    };
    m_jobs.start(tr("Opening %1").arg(fileNameOf(qt(path.string()))), job, JobQueue::Kind::Opening);
}

void OpeningController::openRemoteRecord(const std::string& path)
{
    const auto job = [=, this, command = m_state.settings.engine()](const Progress& progress) {
        const auto engines = std::make_shared<Engines>();
        return [=, this, opened = openRecord(*engines, command, path, progress)] {
            m_others.records.show(opened, engines);
        };
    };
    m_jobs.start(tr("Opening %1").arg(fileNameOf(qt(path))), job, JobQueue::Kind::Opening);
}

void OpeningController::openSnapshot()
{
    const OpenRecord* record = m_others.records.shown();
    const TrainingRun* run = m_state.training.current();
    if (!record || !run || !run->program())
        return;
    m_messages.attempt([&] {
        const std::filesystem::path snapshot = snapshotFile(*record, *run->program());
        const std::optional<Finding>& cause = run->report.outcome.breakdown;
        const bool isOfBackwardPass = cause && cause->moment.value_or(Moment()).phase == Phase::Backward;
        const QString title = fileNameOf(qt(snapshot.string()));
        const auto job = [=, this, command = record->engine, path = record->path](const Progress& progress) {
            return [=, this, opened = m_engines.at(command).open({snapshot}, true, progress)] {
                m_state.open(opened.model, opened.tree, title, opened.carried);
                isOfBackwardPass ? m_others.training.train({.steps = 1}) : m_others.runs.run();
                m_messages.note(
                    tr("This is the call that failed. Once a plan holds on it, save the plan and run the program "
                       "under 'halfwise watch --plan'."),
                    {tr("Back to the Record"), [=, this] { emit pathWanted(qt(path)); }});
            };
        };
        m_jobs.start(tr("Opening %1").arg(title), job, JobQueue::Kind::Opening);
    });
}

void OpeningController::openExample(const Example& example)
{
    openToRun(quickestName({example.model()}, m_state.settings.engine()), tr("Example: %1").arg(qt(example.title)),
              example.plan,
              [this, recipe = example.recipe] { recipe ? m_others.training.train(*recipe) : m_others.runs.run(); });
}

void OpeningController::openToRun(const CaptureRequest& request, const QString& title, const Plan& plan,
                                  const std::function<void()>& then)
{
    const auto job = [=, this, command = m_state.settings.engine()](const Progress& progress) {
        // Only a server is asked for an export's plan. openCheckpointFile reads the plan of a local export.
        const OpenModel opened = m_engines.at(command).open(request, !command.empty() && plan == Plan(), progress);
        const Plan starting = plan == Plan() ? opened.carried : plan;
        resolve(starting, *opened.tree); // throws if the plan does not fit
        return [=, this] {
            m_state.open(opened.model, opened.tree, title, starting);
            postNotes(m_messages, opened.tree->checkpoint().notes);
            if (then)
                then();
        };
    };
    m_jobs.start(tr("Opening %1").arg(title), job, JobQueue::Kind::Opening);
}

} // namespace halfwise
