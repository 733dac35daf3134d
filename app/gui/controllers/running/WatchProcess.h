#pragma once

#include <QDeadlineTimer>
#include <QFile>
#include <QProcess>

#include <stop_token>

namespace halfwise {

/// A Python script on this computer, and how to run it.
struct WatchedScript {
    QString file;
    QStringList arguments;
    std::string python; ///< The interpreter or its environment, or "" for Halfwise's own.
    bool stopsOnFault = true;
};

/// `halfwise watch` around a script, in a process group of its own. Use it from one thread.
class WatchProcess
{
public:
    /// Starts the process, whose files are named `stem` with a suffix. `options` are further ones of the command.
    WatchProcess(const WatchedScript& script, const QString& stem, const QStringList& options);

    /// Waits briefly and logs the output. After a request to stop, it ends the script. Returns false once it has ended.
    bool pump(const std::stop_token& stop);

    const QString& lastLine() const { return m_lastLine; }
    /// True if the script has ended for another reason than its end, or a fault that Halfwise has found.
    bool hasFailed() const { return m_process.exitStatus() != QProcess::NormalExit || m_process.exitCode() > 1; }
    /// Returns the last lines on standard error, and where the rest is.
    QString errorExcerpt() const;

private:
    /// Appends some of the script's output to the log file, and returns it.
    QByteArray log(QByteArray output);

    QFile m_log;
    QProcess m_process;
    QDeadlineTimer m_killDeadline{QDeadlineTimer::Forever}; ///< Runs from the request to stop.
    QString m_lastLine;
    QByteArray m_errors;
};

} // namespace halfwise
