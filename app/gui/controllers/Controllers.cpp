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

Controllers::Controllers(WindowState& state) : context{state, jobs, messages, engines}
{
    QObject::connect(&jobs, &JobQueue::failed, &messages, [this](const QString& message) { reportFailure(message); });
}

void Controllers::reportFailure(const QString& message)
{
    const WindowState& state = context.state;
    const Model& model = state.model.model();
    if (state.model.tree() && !model.source && !model.server &&
        reportsChangeOf(state.model.tree()->checkpoint(), message)) {
        const auto reopen = [this, &state] {
            opening.openCheckpointFile(state.model.model().file, state.plan.current());
        };
        messages.fail(message, {QObject::tr("Open Again, Keeping the Plan"), reopen});
    } else if (jobs.lastKind() == JobQueue::Kind::Attachment) {
        messages.fail(QObject::tr("The weights stay open, but their model could not be attached. %1").arg(message));
    } else {
        messages.fail(message);
    }
}

} // namespace halfwise
