#include "app/gui/controllers/running/QualityController.h"

#include "core/base/AtomicFile.h"

#include <QDeadlineTimer>
#include <QDesktopServices>
#include <QUrl>

namespace halfwise {

QualityController::QualityController(const Context& context, AttachController& attaching, RunController& runs)
    : Controller(context), m_attaching(attaching), m_runs(runs)
{
}

void QualityController::useData(const CaptureRequest& wanted)
{
    const JobInput input = m_state.run.jobInput();
    const bool isOther = input.model.source.value().withSamplesOf(wanted) != input.model.source;
    const bool hasOwnBatches = !wanted.inputs.empty() || !input.model.source.value().inputs.empty() ||
                               (m_state.data.reading() && m_state.data.reading()->view.roles.empty());
    if (isOther && hasOwnBatches) { // only a capture makes those
        m_attaching.recaptureWith(wanted, [] {});
        return;
    }
    m_jobs.start(tr("Reading the data"), [=, this](const Progress& progress) {
        return [=, this, reading = DataState::Reading{wanted, viewDataJob(m_engines, input, wanted, progress)}] {
            m_state.data.setReading(reading);
            if (isOther && reading.view.problem.empty())
                m_attaching.recaptureWith(wanted, [=, this] {
                    if (!reading.view.roles.empty())
                        m_state.data.setReading(reading);
                });
        };
    });
}

void QualityController::evaluate()
{
    const EvaluateOptions options{m_state.settings.run(), m_state.quality.measure(), true};
    const auto job = [this, options, input = m_state.run.jobInput(),
                      generation = m_state.model.generation()](const Progress& progress) {
        calibrateOnce(input, options.settings, progress);
        const auto show = [&](const EvaluationReport& report) {
            using Result = JobResult<EvaluationReport>;
            post([this, generation,
                  result =
                      std::make_shared<const Result>(Result{{input.plan, options.settings, report.device()}, report})] {
                if (generation != m_state.model.generation())
                    return;
                m_state.quality.setResult(result);
                if (result->report.isComplete() && result->provenance.matches(m_state.settings.run()))
                    m_state.namedPlans.updateFigures(result->provenance.plan,
                                                     [&](PlanFigures& row) { row.take(result->report); });
            });
        };
        QDeadlineTimer pause; // each copy of the report holds its pictures and sounds
        const auto showSoFar = [&](const EvaluationReport& report, const std::vector<SampleRow>& /*rows*/) {
            if (!pause.hasExpired())
                return;
            show(report);
            pause.setRemainingTime(std::chrono::milliseconds(500));
        };
        const EvaluateResult result = evaluateJob(m_engines, input, options, progress, showSoFar);
        show(result.report);
        if (result.interruption)
            std::rethrow_exception(result.interruption);
        return [] {};
    };
    m_state.quality.setResult(nullptr);
    m_jobs.start(tr("Evaluating"), job, JobQueue::Kind::Evaluation);
}

void QualityController::watch(std::optional<std::uint64_t> sample)
{
    CaptureRequest wanted = m_state.model.model().source.value();
    wanted.onlySample = sample ? std::to_string(*sample) : "";
    m_attaching.recaptureWith(wanted, [this, sample, kept = m_state.quality.result()] {
        m_state.quality.setResult(kept);
        m_runs.run();
        if (sample)
            m_messages.note(About::Model, tr("Runs now take sample %1 alone.").arg(*sample),
                            {tr("Back to the Spread"), [this] {
                                 if (canUseSource())
                                     watch(std::nullopt);
                             }});
    });
}

void QualityController::play(const SamplePreview& sample)
{
    m_files.run([this, sample] {
        const std::filesystem::path& path = m_sound.emplace(fmt::format("sample-{}.wav", sample.sample)).path();
        saveText(path, QByteArray::fromBase64(QByteArray::fromStdString(sample.sound)).toStdString());
        return [this, file = qt(path.string())] {
            if (!QDesktopServices::openUrl(QUrl::fromLocalFile(file)))
                m_messages.warn(About::Request,
                                tr("The desktop names no player for WAV files. The sound is in %1.").arg(file));
        };
    });
}

} // namespace halfwise
