// The part of the workflow that opens models and attaches them to their weights.

#include "app/gui/Workflow.h"

#include "app/client/Opening.h"
#include "app/gui/Style.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/graph/Graph.h"

#include <QDesktopServices>
#include <QFileInfo>
#include <QUrl>
#include <fmt/format.h>

namespace halfwise {
namespace {

QString titleOf(const CaptureRequest& request)
{
    const QFileInfo file(qt(request.source));
    return file.isAbsolute() || file.isFile() ? file.fileName() : qt(request.source);
}

/// Where the weights of `model` lie in a training checkpoint.
std::string mainSetOf(const ModuleTree& tree, const ModuleTree& model)
{
    const Checkpoint& checkpoint = tree.checkpoint();
    if (!tree.tensors().empty() && model.findTensor(tree.tensors()[0].name))
        return {};
    if (const auto& parts = tree.modules()[ModuleTree::kRoot].children; parts.size() == 1)
        return tree.modules()[parts[0]].path;
    const auto isModel = [](const WeightSet& set) { return set.kind == WeightSet::Kind::Model; };
    const auto found = std::find_if(checkpoint.sets.begin(), checkpoint.sets.end(), isModel);
    return found == checkpoint.sets.end() ? "" : found->path;
}

} // namespace

void Workflow::open(const CaptureRequest& given, const QStringList& records)
{
    if (given.source.ends_with(Project::kExtension)) {
        openProject(qt(given.source));
        return;
    }
    m_recordsToAdd = records;
    try {
        CaptureRequest request =
            m_engine.empty() || QFileInfo::exists(qt(given.source)) ? withinPipeline(given) : given;
        request.python = m_python;
        if (const std::filesystem::path file = request.source; file.filename() == kPipelineIndex)
            request.source = std::filesystem::absolute(file).parent_path();
        QStringList components;
        for (const std::string& component : pipelineComponents(snapshotOf(request.source)))
            components += qt(component);
        const std::optional<CaptureRequest> beside = sourceBeside(request);
        const bool asItIs = request.data.empty() && request.inputs.empty() && request.weights.empty();
        if (const std::optional<Example> example = exampleNamed(request.source); example && asItIs)
            openExample(*example);
        else if (!components.isEmpty())
            emit componentWanted(request, components);
        else if (request.source.ends_with(".py"))
            emit classWanted(request);
        else if (namesCheckpoint(request))
            openWeights(request.source, std::nullopt);
        else
            open(beside.value_or(request), titleOf(beside.value_or(request)), {}, {});
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::openWeights(const std::filesystem::path& path, const std::optional<Plan>& plan)
{
    start(tr("Opening %1").arg(fileName(qt(path.string()))), Job::Opening,
          [=, this](const Progress& /*progress*/) -> JobRunner::Completion {
              const auto tree = std::make_shared<const ModuleTree>(openCheckpoint(path));
              if (Record::isRecord(tree->checkpoint())) {
                  const auto record = std::make_shared<Record>(tree->checkpoint());
                  return [this, record, training = record->training()] { showRecord(record, training); };
              }
              std::vector<std::string> notes = tree->checkpoint().notes;
              if (const std::optional<std::string> obstacle = whyGraphCannotRun(tree->checkpoint()))
                  notes.push_back(*obstacle);
              const Plan starting = plan ? *plan : startingPlan(*tree, notes);
              if (plan)
                  resolve(*plan, *tree);
              if (!plan && !starting.rules.empty())
                  notes.push_back(fmt::format("This is an export, and it opens with its plan of {}.",
                                              formatCount(starting.rules.size(), "rule", "rules")));
              return [=, this, attaches = isWorthCapturing(tree->checkpoint())] {
                  m_document.open({tree->checkpoint().path()}, tree, qt(nameOf(tree->checkpoint())),
                                  plan ? Plan() : starting);
                  if (plan)
                      m_document.replacePlan(*plan, tr("carry the plan over"));
                  if (!notes.empty())
                      emit noted(qt(fmt::format("{}", fmt::join(notes, "\n"))));
                  if (attaches)
                      attachOwnModel();
                  moveToEngine();
              };
          });
}

void Workflow::showRecord(const std::shared_ptr<Record>& record, const std::optional<TrainingReport>& training)
{
    const auto& [model, tree, plan] = record->heading();
    const std::filesystem::path& file = tree->checkpoint().path();
    m_document.open({file}, tree, tr("%1 (a record of %2)").arg(fileName(qt(file.string())), qt(model)), plan);
    if (training)
        m_document.trials().add({.report = *training, .record = record, .isSaved = true});
    else
        m_document.setReport(record->run().value(), plan);
}

bool Workflow::attachOwnModel()
{
    std::optional<CaptureRequest> model =
        m_document.tree() ? modelBehind(m_document.tree()->checkpoint()) : std::nullopt;
    if (!model || std::exchange(m_ownModelTried, m_document.generation()) == m_document.generation())
        return false;
    model->python = m_python;
    attach(*model);
    m_onCancel = [this] { m_ownModelTried = 0; };
    return true;
}

void Workflow::attach(const CaptureRequest& request)
{
    start(tr("Attaching the model"), Job::Attachment, [=, this, engine = m_engine](const Progress& progress) {
        const OpenModel opened = m_runner.open(request, engine, false, progress);
        return [=, this] { replaceModel(opened.model, opened.tree, mainSetOf(*m_document.tree(), *opened.tree)); };
    });
}

void Workflow::replaceModel(const Model& model, const std::shared_ptr<const ModuleTree>& tree, const std::string& set)
{
    const bool isSaved = !m_document.hasUnsavedPlans();
    showPlans({model, tree}, m_document.project(), {{}, m_document.projectFile(), isSaved}, set);
}

void Workflow::showOwnModel(const Model& captured, const std::optional<std::string>& set)
{
    start(tr("Attaching the model"), Job::Attachment, [=, this, engine = m_engine](const Progress& progress) {
        const OpenModel opened =
            engine.empty() ? OpenModel{captured, std::make_shared<const ModuleTree>(openCheckpoint(captured.file))}
                           : m_runner.open(captured.source.value(), engine, false, progress);
        return [=, this, model = opened.model, tree = opened.tree] {
            const Plan before = m_document.plan();
            if (set)
                replaceModel(model, tree, set->empty() ? mainSetOf(*m_document.tree(), *tree) : *set);
            else
                m_document.open(model, tree, titleOf(*model.source), {});
            if (set && m_document.plan().rules.size() < before.rules.size()) // the warning about that has to stay
                return;
            run();
            emit offered(tr("The model is built and fed by %1. Edit it to give it a loss or a DataLoader of your own.")
                             .arg(fileName(sourceFile())),
                         Severity::Note, tr("Edit the Source"), [this] { edit(sourceFile()); });
        };
    });
}

void Workflow::recapture()
{
    start(tr("Capturing again"), Job::Other, [this, model = m_document.model()](const Progress& progress) {
        return [this, opened = m_runner.captureAgain(model, model.source.value().train, progress)] {
            replaceModel(opened.model, opened.tree, {});
        };
    });
}

QString Workflow::sourceFile() const
{
    const QString source = qt(m_document.model().source.value_or(CaptureRequest()).source).section(':', 0, -2);
    return source.endsWith(".py") && (!m_document.model().server || QFileInfo::exists(source))
               ? QFileInfo(source).absoluteFilePath()
               : QString();
}

void Workflow::edit(const QString& file)
{
    const bool opens = QDesktopServices::openUrl(QUrl::fromLocalFile(file));
    const QString message = opens ? tr("Save your changes to %1, and capture it again.")
                                  : tr("The desktop names no editor. Open %1 in yours, and then capture it again.");
    if (file == sourceFile())
        emit offered(message.arg(file), Severity::Note, tr("Capture Again"), [this] { emit recaptureWanted(); });
}

void Workflow::openExample(const Example& example)
{
    open(quickestName({example.model()}, m_engine), tr("Example: %1").arg(qt(example.title)), example.plan,
         [this, recipe = example.recipe] { recipe ? train(*recipe) : run(); });
}

void Workflow::open(const CaptureRequest& request, const QString& title, const Plan& plan,
                    const std::function<void()>& then)
{
    start(tr("Opening %1").arg(title), Job::Opening, [=, this, engine = m_engine](const Progress& progress) {
        // On this machine an export opens as weights first, which brings its plan.
        const OpenModel opened = m_runner.open(request, engine, !engine.empty() && plan == Plan(), progress);
        const Plan starting = plan == Plan() ? opened.carried : plan;
        resolve(starting, *opened.tree);
        return [=, this] {
            m_document.open(opened.model, opened.tree, title, starting);
            if (const std::vector<std::string>& notes = opened.tree->checkpoint().notes; !notes.empty())
                emit noted(qt(fmt::format("{}", fmt::join(notes, "\n"))));
            if (then)
                then();
        };
    });
}

} // namespace halfwise
