#pragma once

#include "app/gui/tasks/BackgroundWork.h"

#include <QThreadPool>

#include <atomic>
#include <deque>

namespace halfwise {

/// Does work on files, in order and on another thread, so that a slow disk does not stop the window. Unlike a job of a
/// `JobQueue`, a task interrupts nothing. Declare this as the last member of a class whose tasks use it.
class FileTasks : public BackgroundWork
{
    Q_OBJECT

public:
    /// Work that may return an empty completion.
    using Task = std::function<Completion()>;

    FileTasks() { m_thread.setMaxThreadCount(1); }
    /// Waits for the tasks, so that a file which is being saved is written, and drops their completions.
    ~FileTasks() override;

    /// Runs a task that the user does not wait for. It shows no progress, and cannot be cancelled.
    void run(Task task) { enqueue(std::move(task), false); }
    /// Runs a task that the user waits for, with `stage` as its first line of progress.
    void start(const QString& stage, Job job);
    /// Starts a task that changes no file, so that cancelling only has to drop its result.
    void read(const QString& stage, Task task);
    /// Cancels the earliest task from `start` or `read`. The later ones go on.
    void cancel() override;
    /// Runs a task that makes the earlier ones needless. Those are skipped, or their results are dropped.
    void runInstead(Task task);
    /// Lets go of an object on the tasks' thread, because its destructor works on files.
    void release(std::shared_ptr<const void> object);

    /// Waits for the tasks, so that the objects which they use may be destroyed.
    void finish() { m_thread.waitForDone(); }

    /// True while any task of the process has yet to complete. Only the window's thread may ask.
    static bool isAnyBusy();

private:
    void enqueue(Task task, bool isShown);
    /// Takes the earliest of `m_shown` off the list.
    void endShown();

    /// A task from `start`.
    struct ShownTask {
        QString stage;
        std::stop_source stop;
    };

    std::deque<ShownTask> m_shown;
    int m_pending = 0;
    std::atomic<int> m_round = 0; ///< Counts the calls of `runInstead`.
    QThreadPool m_thread;
};

} // namespace halfwise
