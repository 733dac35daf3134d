#include "app/gui/controllers/running/WatchController.h"

#include "app/gui/state/OutputPlaces.h"
#include "app/jobs/LowBitJobs.h"
#include "app/jobs/exporting/SaveJob.h"
#include "app/process/SetUp.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"

#include <QClipboard>
#include <QGuiApplication>

namespace halfwise {
namespace {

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
                           hasFailed ? "failed" : "ended", process.errorExcerpt().toStdString());
        }
        return [=, this, errorExcerpt = process.errorExcerpt(), wasStopped = progress.stop.stop_requested()] {
            m_script = script;
            m_record = path;
            if (!m_messages.attempt([&] { m_records.show(*record); }))
                return;
            if (hasFailed)
                m_messages.fail(About::Model, tr("%1 has failed.\n%2").arg(name, errorExcerpt));
            else if (planned && !wasStopped && hasHeld(*record->training))
                reportHeldPlan(record->training->stepCount(), stem + "-plan.json");
        };
    };
    m_jobs.start(tr("Watching %1").arg(name), job, JobQueue::Kind::Watch);
}

void WatchController::reportHeldPlan(std::size_t steps, const QString& planFile)
{
    const auto copy = [=, this] {
        // A string in JSON is one in Python too.
        const QString call = qt(fmt::format("halfwise.apply(model, {})", dumpJson(planFile.toStdString())));
        QGuiApplication::clipboard()->setText("import halfwise\n" + call + '\n');
        m_messages.succeed(
            tr("Copied %1 with its import. Paste it into %2, before the model's first call and before DDP wraps it.")
                .arg(call, fileNameOf(m_script.file)));
    };
    m_messages.succeed(
        tr("The plan has held on %1, for all %2. It is saved beside the record as %3, and two lines of Python apply it "
           "in your code.")
            .arg(fileNameOf(m_script.file), qt(formatCount(steps, "step", "steps")), fileNameOf(planFile)),
        {tr("Copy the Python"), copy});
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
