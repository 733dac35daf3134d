#include "app/gui/tasks/JobQueue.h"

#include "app/gui/state/QtText.h"

#include <unistd.h>
#include <utility>

namespace halfwise {

void JobQueue::start(const QString& stage, Job job, Kind kind)
{
    emit aboutToStart();
    m_kind = kind;
    m_onCancel = {};
    m_waiting = std::move(job);
    if (isBusy())
        m_thread.request_stop();
    else
        launch();
    emit busyChanged(true);
    emit progressed(-1, stage);
}

void JobQueue::cancel()
{
    m_waiting = {};
    if (m_thread.request_stop())
        emit progressed(-1, tr("Cancelling"));
}

void JobQueue::launch()
{
    m_thread = std::jthread([this, job = std::exchange(m_waiting, {})](const std::stop_token& stop) {
        // On Linux, niceness holds for this thread only, and for the threads and the engine that it starts.
        std::ignore = ::nice(m_niceness);
        Completion completion;
        try {
            completion = job(progressOf(stop));
        } catch (const std::exception& error) {
            completion = [this, message = qt(error.what())] { emit failed(message); };
            if (stop.stop_requested())
                completion = [this] {
                    emit cancelled();
                    if (const auto action = std::exchange(m_onCancel, {}))
                        action();
                };
        }
        QMetaObject::invokeMethod(
            this, [this, completion] { conclude(completion); }, Qt::QueuedConnection);
    });
}

void JobQueue::conclude(const Completion& completion)
{
    m_thread.join();
    m_thread = {};
    if (m_waiting) {
        launch();
        return;
    }
    emit busyChanged(false);
    completion();
}

} // namespace halfwise
