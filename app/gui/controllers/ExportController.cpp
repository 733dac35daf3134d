#include "app/gui/controllers/ExportController.h"

#include <QClipboard>
#include <QGuiApplication>

namespace halfwise {

void ExportController::exportTo(const ExportOptions& chosen)
{
    ExportOptions options = chosen;
    options.settings = m_state.settings.run();
    options.verification = m_state.run.verification();
    options.inputs = m_state.filesBesideModel();
    m_jobs.start(tr("Exporting"), [=, this, input = m_state.run.jobInput()](const Progress& progress) {
        return [=, this, result = exportJob(m_engines, input, options, progress)] {
            if (result.summary.written && input.plan == m_state.plan.current())
                m_state.project.markPlanWritten();
            report(chosen, result);
        };
    });
    if (options.verify && m_state.model.model().source) { // a large model can take minutes
        ExportOptions unverified = chosen;
        unverified.verify = false;
        m_jobs.onCancel([this, unverified] {
            m_messages.fail(About::Outcome, tr("The export was cancelled, and nothing was written."),
                            retry(tr("Export Without Verifying"), unverified));
        });
    }
}

Message::Action ExportController::retry(const QString& name, const ExportOptions& chosen)
{
    return {name, [this, chosen] { exportTo(chosen); }};
}

void ExportController::report(ExportOptions chosen, const ExportResult& result)
{
    if (!result.fixedShapes.empty()) {
        chosen.acceptFixedShapes = [](const std::string& /*limitation*/) {};
        m_messages.warn(About::Outcome, tr("Nothing is written yet. %1").arg(qt(result.fixedShapes)),
                        retry(tr("Export with Fixed Shapes"), chosen));
        return;
    }
    const QString message = qt(result.describe(chosen.path.filename().string()));
    chosen.allowOverflow = chosen.allowOverflow || !result.summary.overflows.empty();
    chosen.allowDamage = !result.findings.empty();
    if (!result.summary.written)
        m_messages.fail(About::Outcome, message, retry(tr("Export Anyway"), chosen));
    else if (result.isVerified() == false)
        m_messages.warn(About::Outcome, message);
    else
        m_messages.succeed(message);
}

void ExportController::copyAsPython(const std::optional<OptimizerSettings>& optimizer)
{
    const auto copy = [this](const std::string& code) {
        QGuiApplication::clipboard()->setText(qt(code));
        const bool trains = code.find("\ndef make_training_step") != std::string::npos;
        m_messages.succeed(tr("Copied %1 lines of Python. Paste them into your code, and call apply_plan(model)%2.")
                               .arg(std::count(code.begin(), code.end(), '\n'))
                               .arg(trains ? tr(", or make_training_step(model, loss_function) to train") : QString()));
    };
    const JobInput input = m_state.run.jobInput();
    // A plan that needs no check is copied at once, so that a run in progress is not cancelled.
    if (const PlanToWrite plan = input.planToWrite(); plan.repairs || !m_state.model.canRun()) {
        m_messages.attempt([&] { copy(pythonSnippet(*input.tree, plan, optimizer)); });
        return;
    }
    m_jobs.start(tr("Finding the repairs"), [=, this, settings = m_state.settings.run()](const Progress& progress) {
        return [copy, code = snippetJob(m_engines, input, settings, optimizer, progress)] { copy(code); };
    });
}

} // namespace halfwise
