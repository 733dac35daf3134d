#include "app/gui/controllers/running/WatchProcess.h"

#include "app/gui/state/QtText.h"
#include "app/process/Installation.h"
#include "app/process/Interpreters.h"
#include "core/base/Error.h"

#include <unistd.h>

#include <csignal>

namespace halfwise {

WatchProcess::WatchProcess(const WatchedScript& script, const QString& stem, const QStringList& options)
    : m_log(stem + ".log")
{
    const std::string python =
        script.python.empty() ? programPath("halfwise-python").string() : interpreterAt(script.python);
    QStringList words = QStringList{"watch", "--record=" + stem + ".h5"} + options;
    if (script.stopsOnFault)
        words += "--stop-on-fault";
    words << "--" << qt(python) << script.file << script.arguments;

    if (!m_log.open(QFile::WriteOnly | QFile::NewOnly | QFile::Unbuffered, QFile::ReadOwner | QFile::WriteOwner))
        throw systemFailure("{} cannot be written: {}.", m_log.fileName().toStdString(),
                            m_log.errorString().toStdString());
    QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
    environment.insert("PYTHONUNBUFFERED", "1");
    m_process.setProcessEnvironment(environment);
    m_process.setWorkingDirectory(QFileInfo(script.file).path());
    m_process.setStandardInputFile(QProcess::nullDevice());
    m_process.setChildProcessModifier([] { ::setpgid(0, 0); });
    m_process.start(qt(programPath("halfwise").string()), words);
    if (!m_process.waitForStarted())
        throw systemFailure("'halfwise watch' cannot be started: {}.", m_process.errorString().toStdString());
}

bool WatchProcess::pump(const std::stop_token& stop)
{
    constexpr int kWaitMilliseconds = 250;
    constexpr qsizetype kErrorBytesKept = 600;
    m_process.waitForFinished(kWaitMilliseconds);
    log(m_process.readAllStandardOutput());
    m_errors = (m_errors + log(m_process.readAllStandardError())).right(kErrorBytesKept);
    if (m_process.state() == QProcess::NotRunning)
        return false;
    const auto group = -static_cast<pid_t>(m_process.processId());
    if (stop.stop_requested() && m_killDeadline.isForever()) {
        ::kill(group, SIGTERM);
        m_killDeadline.setRemainingTime(std::chrono::seconds(5));
    } else if (m_killDeadline.hasExpired()) {
        ::kill(group, SIGKILL);
    }
    return true;
}

QString WatchProcess::errorExcerpt() const
{
    const QStringList lines = qt(printable(m_errors.toStdString(), "\n")).split('\n', Qt::SkipEmptyParts);
    return (lines.mid(std::max<qsizetype>(lines.size() - 3, 0))
            << QObject::tr("Its whole output is in %1.").arg(m_log.fileName()))
        .join('\n');
}

QByteArray WatchProcess::log(QByteArray output)
{
    m_log.write(output);
    const QByteArray text = output.trimmed();
    if (!text.isEmpty()) // a progress bar redraws itself after a carriage return
        m_lastLine = qt(
            printable(text.mid(std::max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1).left(200).toStdString()));
    return output;
}

} // namespace halfwise
