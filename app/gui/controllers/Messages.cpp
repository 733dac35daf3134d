#include "app/gui/controllers/Messages.h"

#include "app/gui/state/WindowState.h"
#include "app/gui/tasks/JobQueue.h"

namespace halfwise {

Messages::Messages(const WindowState& state, const JobQueue& jobs)
{
    connect(&state.model, &ModelState::aboutToOpen, this, [this] { withdraw(m_last); });
    connect(&state.run, &RunState::stalenessChanged, this, [this] { withdrawIfAbout(About::Plan); });
    connect(&jobs, &JobQueue::busyChanged, this, [this, &jobs](bool busy) {
        // A job that starts by itself must not take away a message that the user has yet to read.
        if (busy && !jobs.isDoing(JobQueue::Kind::Attachment) && !jobs.isDoing(JobQueue::Kind::AutomaticRun))
            withdrawIfAbout(About::Request);
    });
}

Messages::Id Messages::post(const Message& message)
{
    const Id id = ++m_last;
    m_about = message.about;
    emit posted(message);
    return id;
}

bool Messages::withdraw(Id message)
{
    if (message != m_last || !std::exchange(m_about, std::nullopt))
        return false;
    emit withdrawn();
    return true;
}

void Messages::withdrawIfAbout(About cause)
{
    if (m_about == cause || m_about == About::Outcome)
        withdraw(m_last);
}

bool Messages::attempt(const std::function<void()>& work)
{
    try {
        work();
        return true;
    } catch (const Error& error) {
        fail(About::Outcome, qt(error.what()));
        return false;
    }
}

} // namespace halfwise
