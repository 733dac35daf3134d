#include "app/gui/controllers/running/WatchController.h"

#include "app/gui/state/OutputPlaces.h"
#include "app/jobs/LowBitJobs.h"
#include "app/jobs/exporting/SaveJob.h"
#include "app/process/Installation.h"
#include "app/process/Interpreters.h"
#include "app/process/SetUp.h"
#include "core/base/Text.h"

#include <QDeadlineTimer>
#include <QProcess>

#include <unistd.h>

#include <csignal>

namespace halfwise {
namespace {

/// `halfwise watch` around a script, in a process group of its own. Use it from one thread.
class WatchProcess
{
public:
    /// Starts the process, whose files are named `stem` with a suffix. `options` are further ones of the command.
    WatchProcess(const WatchedScript& script, const QString& stem, const QStringList& options) : m_log(stem + ".log")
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

    /// Waits briefly and logs the output. After a request to stop, it ends the script. Returns false once it has ended.
    bool pump(const std::stop_token& stop)
    {
        constexpr int kWaitMilliseconds = 250;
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

    const QString& lastLine() const { return m_lastLine; }
    /// True if the script has ended for another reason than its end, or a fault that Halfwise has found.
    bool hasFailed() const { return m_process.exitStatus() != QProcess::NormalExit || m_process.exitCode() > 1; }
    /// Returns the last lines on standard error, and where the rest is.
    QString lastWords() const
    {
        const QStringList lines = qt(printable(m_errors.toStdString(), "\n")).split('\n', Qt::SkipEmptyParts);
        return (lines.mid(std::max<qsizetype>(lines.size() - 3, 0))
                << WatchController::tr("Its whole output is in %1.").arg(m_log.fileName()))
            .join('\n');
    }

private:
    static constexpr qsizetype kErrorBytesKept = 600;

    QByteArray log(QByteArray output)
    {
        m_log.write(output);
        const QByteArray text = output.trimmed();
        if (!text.isEmpty()) // a progress bar redraws itself after a carriage return
            m_lastLine = qt(printable(
                text.mid(std::max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1).left(200).toStdString()));
        return output;
    }

    QFile m_log;
    QProcess m_process;
    QDeadlineTimer m_killDeadline{QDeadlineTimer::Forever}; ///< Runs from the request to stop.
    QString m_lastLine;
    QByteArray m_errors;
};

/// Opens a watched program's record, if it can be read and has a step or a finding by now.
std::optional<OpenRecord> recordWithContent(const std::string& path)
{
    try {
        OpenRecord opened = openRecord(path);
        if (opened.training && (!opened.training->steps.empty() || !opened.training->outcome.findings.empty()))
            return opened;
    } catch (const Error&) { // the command has yet to write it, or has failed and says why
    }
    return std::nullopt;
}

/// True if a program was watched to its end, made updates, and had no error.
bool hasHeld(const TrainingReport& report)
{
    return !report.firstError() && report.outcome.program && report.outcome.program->failure.empty() &&
           report.skippedSteps().size() < report.steps.size();
}

} // namespace

void WatchController::start(const WatchedScript& script, const std::optional<JobInput>& planned)
{
    const QString name = fileNameOf(script.file);
    const auto job = [=, this](const Progress& progress) {
        const QFileInfo file(script.file);
        if (!file.isFile())
            throw badInput("{} is no file. Name the Python script that trains or runs your model.",
                           script.file.toStdString());
        provide(Part::Probe, progress);
        if (script.python.empty())
            provide(Part::Engine, progress);
        const QString stem = unusedStem(folderForOutputs({file.path()}), file.completeBaseName() + "-watch",
                                        {".h5", ".log", "-plan.json"});
        const std::string path = (stem + ".h5").toStdString();
        QStringList options;
        if (planned) {
            savePlan(planned->plan, *planned->tree, (stem + "-plan.json").toStdString());
            options += "--plan=" + stem + "-plan.json";
        }

        WatchProcess process(script, stem, options);
        std::optional<OpenRecord> record;
        while (process.pump(progress.stop)) {
            progress.listener(-1, tr("Watching %1\n%2").arg(name, process.lastLine()).trimmed().toStdString());
            if (record || !(record = recordWithContent(path)))
                continue;
            post([this, first = *record, stop = progress.stop] {
                if (!stop.stop_requested())
                    m_messages.attempt([&] { m_records.show(first); });
            });
        }
        record = recordWithContent(path);
        const bool hasFailed = process.hasFailed() && !progress.stop.stop_requested();
        if (!record) {
            QFile::remove(qt(path));
            progress.throwIfCancelled();
            throw badInput("{} {} before it called a PyTorch model.\n{}", name.toStdString(),
                           hasFailed ? "failed" : "ended", process.lastWords().toStdString());
        }
        return [=, this, lastWords = process.lastWords(), wasStopped = progress.stop.stop_requested()] {
            m_script = script;
            m_record = path;
            if (!m_messages.attempt([&] { m_records.show(*record); }))
                return;
            if (hasFailed)
                m_messages.fail(About::Model, tr("%1 has failed.\n%2").arg(name, lastWords));
            else if (planned && !wasStopped && hasHeld(*record->training))
                m_messages.succeed(
                    tr("The plan has held on %1, for all %2. To use it in your code, give %3 to halfwise.apply.")
                        .arg(name, qt(formatCount(record->training->stepCount(), "step", "steps")),
                             stem + "-plan.json"));
        };
    };
    m_jobs.start(tr("Watching %1").arg(name), job, JobQueue::Kind::Watch);
}

bool WatchController::offerToWatchAgain(const std::string& record)
{
    if (record != m_record)
        return false;
    const auto again = [this] {
        m_messages.attempt([&] {
            refuseFormats(m_state.plan.current(), "Watching");
            if (m_jobs.acceptsJobs())
                start(m_script, m_state.run.jobInput());
        });
    };
    m_messages.note(About::Model,
                    tr("This is the call that failed. Once a plan holds on it, try that plan on all of %1.")
                        .arg(fileNameOf(m_script.file)),
                    {tr("Watch Again with This Plan"), again});
    return true;
}

} // namespace halfwise
