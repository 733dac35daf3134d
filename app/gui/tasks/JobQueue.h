#pragma once

#include "app/gui/tasks/BackgroundWork.h"

#include <thread>

namespace halfwise {

/// Does slow work on another thread, one job at a time. A new job cancels the running one, whose result is dropped.
class JobQueue : public BackgroundWork
{
    Q_OBJECT

public:
    /// The kind of a job, which decides what the window allows while that job runs.
    enum class Kind { Run, AutomaticRun, Opening, Attachment, Capture, Search, Evaluation, Watch, Other };

    /// Creates an idle queue. `niceness` lowers the priority of its thread, so that the window stays responsive.
    explicit JobQueue(int niceness = 5) : m_niceness(niceness) {}

    /// Starts a job, with `stage` as its first line of progress.
    void start(const QString& stage, Job job, Kind kind = Kind::Other);
    /// Sets what to do if the user cancels the job that was started last.
    void onCancel(std::function<void()> action) { m_onCancel = std::move(action); }
    void cancel() override;
    /// Cancels the job and waits for its thread, so that the objects which it uses may be destroyed.
    void shutDown() { m_thread = {}; }

    bool isBusy() const { return m_thread.joinable(); }
    bool isDoing(Kind kind) const { return isBusy() && m_kind == kind; }
    bool isRunningModel() const { return isDoing(Kind::Run) || isDoing(Kind::AutomaticRun); }
    /// True if a new job may start: the queue is idle, or its job may be interrupted (a run, or attaching a model).
    bool acceptsJobs() const { return !isBusy() || isRunningModel() || isDoing(Kind::Attachment); }
    /// Returns the kind of the job that was started last, even if it has ended.
    Kind lastKind() const { return m_kind; }

signals:
    /// Emitted before a new job takes the place of any running one.
    void aboutToStart();

private:
    void launch();
    void conclude(const Completion& completion);

    const int m_niceness;
    Kind m_kind = Kind::Other;
    Job m_waiting;
    std::function<void()> m_onCancel;
    std::jthread m_thread; ///< Declared last, so that the thread is joined before the other members are destroyed.
};

} // namespace halfwise
