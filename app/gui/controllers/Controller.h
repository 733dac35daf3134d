#pragma once

#include "app/gui/controllers/Messages.h"
#include "app/gui/state/WindowState.h"
#include "app/gui/tasks/JobQueue.h"

namespace halfwise {

/// The base of the classes that turn a user's request into a job, and the job's result into a change of state. No
/// request blocks the window, and one that fails changes nothing and posts a message.
class Controller : public QObject
{
public:
    /// What all controllers of a window share.
    struct Context {
        WindowState& state;
        JobQueue& jobs;
        Messages& messages;
        Engines& engines;
        FileTasks& files;
    };

    explicit Controller(const Context& context)
        : m_state(context.state), m_jobs(context.jobs), m_messages(context.messages), m_engines(context.engines),
          m_files(context.files)
    {
    }

    JobQueue& jobs() const { return m_jobs; }
    Messages& messages() const { return m_messages; }
    /// True if a job that runs the model in the engine can start now.
    bool canRunModel() const { return m_jobs.acceptsJobs() && m_state.model.canRun(); }
    /// True if a job can start now and the open model has a source (code or a hub id) that Python can build it from.
    bool canUseSource() const { return m_jobs.acceptsJobs() && m_state.model.model().source; }

protected:
    /// Queues an action for the window's thread. A job publishes its partial results this way.
    void post(const std::function<void()>& action) { QMetaObject::invokeMethod(this, action, Qt::QueuedConnection); }
    /// In a job, runs GPTQ if the input's plan has yet to meet its samples, and gives the current plan their digest.
    void calibrateOnce(const JobInput& input, const RunSettings& settings, const Progress& progress);

    WindowState& m_state;
    JobQueue& m_jobs;
    Messages& m_messages;
    Engines& m_engines; ///< Only the jobs' thread may use the engines.
    FileTasks& m_files; ///< Reads and writes files beside the running job. A task's failure becomes a message.
};

} // namespace halfwise
