#pragma once

#include <QObject>
#include <QThreadPool>

#include <atomic>
#include <functional>

namespace halfwise {

/// Does short work on files, in order and on another thread, so that a slow disk does not stop the window. Unlike a
/// job, a task shows no progress and interrupts nothing. Declare this as the last member of a class whose tasks use it.
class FileTasks : public QObject
{
    Q_OBJECT

public:
    /// The callback that a task returns to publish its result, or an empty one. It runs on the window's thread.
    using Completion = std::function<void()>;
    using Task = std::function<Completion()>;

    FileTasks() { m_thread.setMaxThreadCount(1); }
    /// Waits for the tasks, so that a file which is being saved is written, and drops their completions.
    ~FileTasks() override;

    void run(Task task);
    /// Runs a task that makes the earlier ones needless. Those are skipped, or their results are dropped.
    void runInstead(Task task);
    /// Lets go of an object on the tasks' thread, because its destructor works on files.
    void release(std::shared_ptr<const void> object);

    /// Waits for the tasks, so that the objects which they use may be destroyed.
    void finish() { m_thread.waitForDone(); }

    /// True while any task of the process has yet to complete. Only the window's thread may ask.
    static bool isAnyBusy();

signals:
    /// Gives the message of the exception that a task has thrown.
    void failed(const QString& message);

private:
    int m_pending = 0;
    std::atomic<int> m_round = 0; ///< Counts the calls of `runInstead`.
    QThreadPool m_thread;
};

} // namespace halfwise
