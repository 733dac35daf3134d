#include "app/gui/controllers/opening/AttachController.h"

#include "app/jobs/OpenJob.h"

#include <QDesktopServices>
#include <QUrl>

namespace halfwise {
namespace {

/// Returns the path of the weight set that holds the weights of `model` in the training checkpoint `tree`.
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

QString titleOf(const CaptureRequest& request)
{
    const QFileInfo file(qt(request.source));
    return file.isAbsolute() || file.isFile() ? file.fileName() : qt(request.withRevision(request.source));
}

AttachController::AttachController(const Context& context, RunController& runs) : Controller(context), m_runs(runs)
{
    connect(&m_jobs, &JobQueue::aboutToStart, this, [this] {
        if (m_jobs.isDoing(JobQueue::Kind::Attachment)) // a cancelled attempt has not failed, and may be repeated
            m_triedGeneration = 0;
    });
}

void AttachController::attachFromConfiguration(const std::function<void()>& otherwise)
{
    m_files.run([=, this, tree = m_state.model.tree(), generation = m_state.model.generation()] {
        return [=, this, request = tree ? modelBehind(tree->checkpoint()) : std::nullopt]() mutable {
            if (generation != m_state.model.generation() || !m_jobs.acceptsJobs())
                return;
            if (request && std::exchange(m_triedGeneration, generation) != generation) {
                request->python = m_state.settings.python();
                attach(*request);
                m_jobs.onCancel([this] { m_triedGeneration = 0; });
            } else if (otherwise) {
                otherwise();
            }
        };
    });
}

void AttachController::attach(const CaptureRequest& request)
{
    const auto job = [=, this, command = m_state.settings.engine()](const Progress& progress) {
        return [this, opened = m_engines.at(command).open(request, false, progress)] {
            replaceModel(opened, mainSetOf(*m_state.model.tree(), *opened.tree));
        };
    };
    m_jobs.start(tr("Attaching the model"), job, JobQueue::Kind::Attachment);
}

bool AttachController::replaceModel(const OpenModel& opened, const std::string& set)
{
    // A checkpoint's keys often have another prefix than its model's names, which is no news.
    const bool tellsOfRenaming = m_state.model.canRun();
    QString warning;
    const bool isReplaced = m_messages.attempt([&] {
        const PlanCarrier account = m_state.reload(opened.model, opened.tree, set);
        warning = (account.lostText() + '\n' + (tellsOfRenaming ? account.renamedText() : QString())).trimmed();
    });
    if (!warning.isEmpty())
        m_messages.warn(About::Plan, warning);
    return isReplaced && warning.isEmpty();
}

void AttachController::showCaptured(const Model& captured, const std::optional<std::string>& set)
{
    const auto job = [=, this, command = m_state.settings.engine()](const Progress& progress) {
        const OpenModel opened = m_engines.at(command).openCaptured(captured, progress);
        return [=, this, title = titleOf(opened.model.source.value())] {
            if (!set)
                m_state.open(opened.model, opened.tree, title, {});
            else if (!replaceModel(opened, set->empty() ? mainSetOf(*m_state.model.tree(), *opened.tree) : *set))
                return; // the note below would replace the warning
            m_runs.run();
            m_messages.note(
                About::Model,
                tr("The model is built and fed by %1. Edit it to give it a loss or a DataLoader of your own.")
                    .arg(fileNameOf(sourceFile())),
                {tr("Edit the Source"), [this] { edit(sourceFile()); }});
        };
    };
    m_jobs.start(tr("Attaching the model"), job, JobQueue::Kind::Attachment);
}

void AttachController::recapture()
{
    recaptureWith(m_state.model.model().source.value(), [] {});
}

void AttachController::recaptureWith(const CaptureRequest& wanted, const std::function<void()>& then)
{
    Model model = m_state.model.model();
    if (const CaptureRequest changed = model.source.value().withSamplesOf(wanted); changed != model.source) {
        model.source = changed;
        if (model.named)
            model.named = model.named->withSamplesOf(wanted);
    }
    const auto job = [=, this](const Progress& progress) {
        return [=, this, opened = captureAgain(m_engines, model, model.source.value().train, progress)] {
            const int generation = m_state.model.generation();
            replaceModel(opened, {});
            if (m_state.model.generation() != generation)
                then();
        };
    };
    m_jobs.start(tr("Capturing again"), job, JobQueue::Kind::Capture);
}

QString AttachController::sourceFile() const
{
    const Model& model = m_state.model.model();
    const QString source = qt(model.source.value_or(CaptureRequest()).source).section(':', 0, -2);
    return source.endsWith(".py") && model.hasWeightsHere() ? QFileInfo(source).absoluteFilePath() : QString();
}

void AttachController::edit(const QString& file)
{
    const bool opens = QDesktopServices::openUrl(QUrl::fromLocalFile(file));
    const QString message = opens ? tr("Save your changes to %1, and capture it again.")
                                  : tr("The desktop names no editor. Open %1 in yours, and then capture it again.");
    if (file == sourceFile())
        m_messages.note(About::Model, message.arg(file), {tr("Capture Again"), [this] { emit recaptureWanted(); }});
}

} // namespace halfwise
