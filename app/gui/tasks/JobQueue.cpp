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
        const auto post = [this](const Completion& action) {
            QMetaObject::invokeMethod(this, action, Qt::QueuedConnection);
        };
        const auto listener = [&](double fraction, const std::string& stage) {
            post([this, fraction, stage, stop] {
                if (!stop.stop_requested())
                    emit progressed(fraction, qt(stage));
            });
        };
        Completion completion;
        try {
            completion = job({listener, stop});
        } catch (const std::exception& error) {
            completion = [this, message = qt(error.what())] { emit failed(message); };
            if (stop.stop_requested())
                completion = [this] {
                    emit cancelled();
                    if (const auto action = std::exchange(m_onCancel, {}))
                        action();
                };
        }
        post([this, completion] { conclude(completion); });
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
