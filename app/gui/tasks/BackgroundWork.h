#pragma once

#include "core/base/Progress.h"

#include <QObject>

namespace halfwise {

/// Work on another thread that the window can show and cancel. `JobQueue` and `FileTasks` do it.
class BackgroundWork : public QObject
{
    Q_OBJECT

public:
    /// The callback that work returns to publish its result. It runs on the window's thread.
    using Completion = std::function<void()>;
    using Job = std::function<Completion(const Progress&)>;

    /// Asks the job that is under way to stop.
    virtual void cancel() = 0;

signals:
    /// Emitted when a job is started, and when the last one has ended.
    void busyChanged(bool busy);
    /// Reports a job's progress. A negative fraction means that the amount of work is unknown.
    void progressed(double fraction, const QString& stage);
    /// Gives the message of the exception that the work has thrown.
    void failed(const QString& message);
    void cancelled();

protected:
    /// Returns the progress for a job, whose reports become `progressed` signals on the window's thread.
    Progress progressOf(const std::stop_token& stop);
};

} // namespace halfwise
