#pragma once

#include "core/base/Progress.h"

#include <QObject>

#include <thread>

namespace halfwise {

/// Does slow work on another thread, one job at a time. A newer job cancels the one under way, whose result is dropped.
class JobRunner : public QObject
{
    Q_OBJECT

public:
    /// Runs on the window's thread, once the work has succeeded.
    using Completion = std::function<void()>;
    using Job = std::function<Completion(const Progress&)>;

    /// Jobs yield the processor to the window. The greater the niceness, the more they do, also to other jobs.
    explicit JobRunner(int niceness = 5) : m_niceness(niceness) {}

    void start(const QString& stage, Job job);
    void cancel();
    bool isBusy() const { return m_thread.joinable(); }

signals:
    /// Also when one job takes the place of another.
    void busyChanged(bool busy);
    /// A negative fraction means that the amount of work is unknown.
    void progressed(double fraction, const QString& stage);
    void failed(const QString& message);
    void cancelled();

private:
    void launch();
    void conclude(const Completion& completion);

    const int m_niceness;
    Job m_waiting;
    std::jthread m_thread; ///< last, so that it is joined before anything that it uses goes
};

} // namespace halfwise
