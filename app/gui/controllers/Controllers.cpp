#include "app/gui/controllers/Controllers.h"

namespace halfwise {
namespace {

/// True if a job's message is the one that the checkpoint gives after another program has written to its file.
bool reportsChangeOf(const Checkpoint& checkpoint, const QString& message)
{
    try {
        checkpoint.throwIfChanged();
        return false;
    } catch (const Error& error) {
        return message == qt(error.what());
    }
}

} // namespace

Controllers::Controllers(WindowState& state) : messages(state, jobs), context{state, jobs, messages, engines, files}
{
    engines.fetchTraces();
    QObject::connect(&jobs, &JobQueue::failed, &messages, [this](const QString& message) { reportFailure(message); });
    QObject::connect(&files, &FileTasks::failed, &messages,
                     [this](const QString& message) { messages.fail(About::Outcome, message); });
}

void Controllers::reportFailure(const QString& message)
{
    using enum JobQueue::Kind;
    const JobQueue::Kind kind = jobs.lastKind();
    const Messages::Id failure =
        kind == Attachment
            ? messages.fail(
                  About::Model,
                  QObject::tr("The weights stay open, but their model could not be attached. %1").arg(message))
            : messages.fail(kind == Opening || kind == Capture || kind == Watch ? About::Request : About::Outcome,
                            message);

    const WindowState& state = context.state;
    if (!state.model.tree() || state.model.model().source || state.model.model().server)
        return;
    const auto reopen = [this, &state] { opening.openCheckpointFile(state.model.model().file, state.plan.current()); };
    files.run([=, this, tree = state.model.tree()] {
        return [=, this, hasChanged = reportsChangeOf(tree->checkpoint(), message)] {
            if (hasChanged && messages.withdraw(failure))
                messages.fail(About::Model, message, {QObject::tr("Open Again, Keeping the Plan"), reopen});
        };
    });
}

} // namespace halfwise
