#include "app/gui/controllers/opening/OpeningController.h"

#include "app/gui/controllers/Controllers.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/graph/Graph.h"

#include <fmt/format.h>

namespace halfwise {
namespace {

void postNotes(Messages& messages, About about, const std::vector<std::string>& notes)
{
    if (!notes.empty())
        messages.note(about, qt(fmt::format("{}", fmt::join(notes, "\n"))));
}

/// Opens a file or a folder of weights as it is, with no model attached.
OpenModel openAsStored(const std::filesystem::path& path)
{
    const std::shared_ptr<const Checkpoint> checkpoint = openCheckpoint(path);
    return withTree({checkpoint->path()}, checkpoint);
}

} // namespace

OpeningController::OpeningController(const Context& context, Controllers& others)
    : Controller(context), m_others(others)
{
    m_files.run([this] { return [this, all = examples()] { emit examplesRead(all); }; });
}

void OpeningController::open(const CaptureRequest& given, const QStringList& records)
{
    if (given.source.ends_with(Project::kExtension)) {
        m_others.projects.open(qt(given.source));
        return;
    }
    m_others.records.addAfterOpening(records);
    const auto job = [=, this, python = m_state.settings.python(),
                      isLocal = m_state.settings.engine().empty()](const Progress& progress) {
        JobQueue::Completion proceed = chooseOpeningStep(given, python, isLocal);
        progress.throwIfCancelled();
        return proceed;
    };
    m_jobs.start(tr("Opening %1").arg(qt(given.source)), job, JobQueue::Kind::Opening);
}

JobQueue::Completion OpeningController::chooseOpeningStep(const CaptureRequest& given, const std::string& python,
                                                          bool isLocal)
{
    const bool isHere = isLocal || QFileInfo::exists(qt(given.source));
    if (isHere || given.source.ends_with(".py") || exampleNamed(given.source)) // a server checks the rest
        checkRevision(given);
    CaptureRequest request = isHere ? withinPipeline(given) : given;
    request.python = python;
    if (const std::filesystem::path file = request.source; file.filename() == kPipelineIndex)
        request.source = std::filesystem::absolute(file).parent_path();
    QStringList components;
    for (const std::string& component : pipelineComponents(snapshotOf(request.source)))
        components += qt(component);
    const CaptureRequest source = sourceBeside(request).value_or(request);
    const bool namesOnlyModel =
        request.data.empty() && request.inputs.empty() && request.weights.empty() && !request.choosesSamples();
    if (const std::optional<Example> example = exampleNamed(request.source); example && namesOnlyModel)
        return [this, found = *example] { openExample(found); };
    if (!components.isEmpty())
        return [=, this] { emit componentWanted(request, components); };
    if (request.source.ends_with(".py"))
        return [=, this] { emit classWanted(request); };
    if (!isHere && namesOnlyModel && (request.source.ends_with(".h5") || request.source.ends_with(".hdf5")))
        return [=, this] { openRemoteRecord(request.source); };
    if (namesCheckpoint(request) && !request.choosesSamples() && request.adapter.empty())
        return [=, this] { openCheckpointFile(request.source, std::nullopt); };
    return [=, this] { openToRun(source, {}, {}, {}); };
}

void OpeningController::openToDiff(const std::filesystem::path& first, const std::filesystem::path& second)
{
    m_others.records.addAfterOpening({});
    const auto job = [=, this](const Progress& progress) {
        const OpenModel file = openAsStored(first);
        if (Record::isRecord(file.tree->checkpoint()))
            throw badInput("{} is a record, and holds no weights to compare.", first.string());
        progress.throwIfCancelled();
        return [=, this, title = qt(nameOf(file.tree->checkpoint()))] {
            m_state.open(file.model, file.tree, title, {});
            m_others.comparison.diff(second);
        };
    };
    m_jobs.start(tr("Opening %1").arg(fileNameOf(qt(first.string()))), job, JobQueue::Kind::Opening);
}

void OpeningController::openToFit(const CaptureRequest& request, std::uint64_t maxBytes, Rounding rounding)
{
    m_others.records.addAfterOpening({});
    Plan plan;
    plan.rounding = rounding;
    openToRun(request, {}, plan, [this, maxBytes] {
        SearchGoal goal;
        goal.maxBytes = maxBytes;
        m_messages.attempt([&] { m_others.search.search(goal); });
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
    const auto job = [=, this](const Progress& progress) -> JobQueue::Completion {
        const OpenModel file = openAsStored(path);
        const std::shared_ptr<const ModuleTree> tree = file.tree;
        progress.throwIfCancelled();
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
        return [=, this, title = qt(nameOf(tree->checkpoint())), attaches = isWorthCapturing(tree->checkpoint())] {
            m_state.open(file.model, tree, title, exported);
            if (plan)
                m_state.plan.replace(*plan, tr("carry the plan over"));
            postNotes(m_messages, exported.rules.empty() ? About::Model : About::Plan, notes);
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
    const std::optional<Finding>& cause = run->report.outcome.breakdown;
    const bool isOfBackwardPass = cause && cause->moment.value_or(Moment()).phase == Phase::Backward;
    const auto job = [=, this, shown = *record, program = *run->program()](const Progress& progress) {
        const std::filesystem::path snapshot = snapshotFile(shown, program);
        return [=, this, path = shown.path, opened = m_engines.at(shown.engine).open({snapshot}, true, progress)] {
            m_state.open(opened.model, opened.tree, fileNameOf(qt(snapshot.string())), opened.carried);
            isOfBackwardPass ? m_others.training.train({.steps = 1}) : m_others.runs.run();
            if (!m_others.watching.offerToWatchAgain(path))
                m_messages.note(
                    About::Model,
                    tr("This is the call that failed. Once a plan holds on it, save the plan and run the program "
                       "under 'halfwise watch --plan'."),
                    {tr("Back to the Record"), [this, path] { emit pathWanted(qt(path)); }});
        };
    };
    m_jobs.start(tr("Opening the snapshot"), job, JobQueue::Kind::Opening);
}

void OpeningController::openExample(const Example& example)
{
    openToRun({example.model()}, tr("Example: %1").arg(qt(example.title)), example.plan,
              [this, recipe = example.recipe] { recipe ? m_others.training.train(*recipe) : m_others.runs.run(); });
}

void OpeningController::openToRun(const CaptureRequest& request, const QString& title, const Plan& plan,
                                  const std::function<void()>& then)
{
    const auto job = [=, this, command = m_state.settings.engine()](const Progress& progress) {
        // Only a server is asked for an export's plan. openCheckpointFile reads the plan of a local export.
        const OpenModel opened =
            m_engines.at(command).open(quickestName(request, command), !command.empty() && plan == Plan(), progress);
        const Plan starting = plan == Plan() ? opened.carried : plan;
        resolve(starting, *opened.tree); // throws if the plan does not fit
        return [=, this, shown = title.isEmpty() ? titleOf(request) : title] {
            m_state.open(opened.model, opened.tree, shown, starting);
            postNotes(m_messages, About::Model, opened.tree->checkpoint().notes);
            if (then)
                then();
        };
    };
    m_jobs.start(tr("Opening %1").arg(title.isEmpty() ? qt(request.source) : title), job, JobQueue::Kind::Opening);
}

} // namespace halfwise
