#include "app/gui/JobRunner.h"

#include "app/gui/Style.h"

#include <unistd.h>

namespace halfwise {

void JobRunner::start(const QString& stage, Job job)
{
    m_waiting = std::move(job);
    if (isBusy())
        m_thread.request_stop();
    else
        launch();
    emit busyChanged(true);
    emit progressed(-1, stage);
}

void JobRunner::cancel()
{
    m_waiting = {};
    if (m_thread.request_stop())
        emit progressed(-1, tr("Cancelling"));
}

void JobRunner::launch()
{
    m_thread = std::jthread([this, job = std::exchange(m_waiting, {})](const std::stop_token& stop) {
        // On Linux this holds for one thread, and for the threads and the engine that it starts.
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
                completion = [this] { emit cancelled(); };
        }
        post([this, completion] { conclude(completion); });
    });
}

void JobRunner::conclude(const Completion& completion)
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
