// The part of the workflow that hands a plan on: as an export, as Python, or as a plan file.

#include "app/gui/Workflow.h"

#include "app/gui/Style.h"

#include <QClipboard>
#include <QGuiApplication>

namespace halfwise {

void Workflow::exportTo(const ExportRequest& request)
{
    const Verification known = m_document.verification();
    const bool verifies = request.verify && m_document.model().source && !known.equal;
    ExportOptions settings{m_options.device,      m_options.exact,       request.allowOverflow, known,
                           request.maxShardBytes, request.wholePipeline, request.optimizer};
    settings.allowDamage = request.allowDamage;
    settings.inputs = filesBesideModel(true);
    if (request.allowFixedShapes)
        settings.acceptFixedShapes = [](const std::string& /*limitation*/) {};
    start(tr("Exporting"), Job::Other,
          [=, this, options = m_options, model = m_document.model(), tree = m_document.tree(), plan = m_document.plan(),
           shown = m_document.report() && !m_document.isReportStale()](const Progress& progress) mutable {
              if (tree->checkpoint().hasGraph)
                  throwIfReplaced(*tree);
              Exporter exporter(m_runner, model, *tree, progress);
              exporter.checkDestination(request.path.toStdString(), settings);
              const Verification verification = settings.verification =
                  verifies ? m_runner.verify(model, plan, options.device, progress) : known;
              // What the window shows came from traces that PyTorch has just contradicted.
              std::optional<RunReport> corrected;
              if (shown && verifies && verification.retraced)
                  corrected = m_runner.run(model, plan, options, progress);
              const ExportOutcome outcome = exporter.write(plan, request.path.toStdString(), settings);
              return [=, this] {
                  if (corrected)
                      m_document.setReport(*corrected, plan);
                  m_document.setVerification(verification, plan);
                  if (outcome.summary.written && plan == m_document.plan())
                      notePlanIsKept();
                  concludeExport(request, outcome, verification, corrected.has_value());
              };
          });
    if (verifies) // PyTorch's own half kernels can take minutes on a CPU
        m_onCancel = [this, again = request]() mutable {
            again.verify = false;
            emit stopped(tr("The export was cancelled, and nothing was written."), tr("Export Without Verifying"),
                         [this, again] { exportTo(again); });
        };
}

void Workflow::notePlanIsKept()
{
    if (m_document.projectFile().isEmpty())
        m_document.undoStack().setClean();
}

void Workflow::concludeExport(ExportRequest request, const ExportOutcome& outcome, const Verification& verification,
                              bool wasCorrected)
{
    if (!outcome.fixedShapes.empty()) {
        request.allowFixedShapes = true;
        emit offered(tr("Nothing is written yet. %1").arg(qt(outcome.fixedShapes)), Severity::Warning,
                     tr("Export with Fixed Shapes"), [this, request] { exportTo(request); });
        return;
    }
    const QString message = qt(outcome.describe(fileName(request.path).toStdString()));
    request.allowOverflow = request.allowOverflow || !outcome.summary.overflows.empty();
    request.allowDamage = !outcome.findings.empty();
    if (!outcome.summary.written)
        emit stopped(message, tr("Export Anyway"), [this, request] { exportTo(request); });
    else if (wasCorrected || verification.equal == false)
        emit warned(message + (wasCorrected ? tr("\nThe results below were corrected, so look again.") : ""));
    else
        emit succeeded(message);
}

void Workflow::copyAsPython(const std::optional<SnippetOptimizer>& optimizer)
{
    const auto copy = [this](const std::string& code) {
        QGuiApplication::clipboard()->setText(qt(code));
        const bool trains = code.find("\ndef make_training_step") != std::string::npos;
        emit succeeded(tr("Copied %1 lines of Python. Paste them into your code, and call apply_plan(model)%2.")
                           .arg(std::count(code.begin(), code.end(), '\n'))
                           .arg(trains ? tr(", or make_training_step(model, loss_function) to train") : QString()));
    };
    const PlanToWrite plan = m_document.planToWrite();
    if (plan.repairs || !m_document.canRun()) {
        copy(pythonSnippet(*m_document.tree(), plan, optimizer));
        return;
    }
    start(
        tr("Finding the repairs"), Job::Other,
        [=, this, options = m_options, model = m_document.model(), tree = m_document.tree()](const Progress& progress) {
            throwIfReplaced(*tree);
            const CheckedPlan checked(
                plan.plan, m_runner.check(model, plan.plan, {options.device, options.exact}, progress).repairs);
            return [copy, code = pythonSnippet(*tree, checked, optimizer)] { copy(code); };
        });
}

void Workflow::loadPlan(const QString& path)
{
    try {
        m_document.replacePlan(Plan::load(path.toStdString()), tr("load a plan"));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

void Workflow::savePlan(const QString& path)
{
    try {
        inputFiles().checkOutput("The plan", path.toStdString());
        savedForm(m_document.planToWrite(), *m_document.tree()).save(path.toStdString());
        notePlanIsKept();
        emit succeeded(tr("Saved the plan as %1.").arg(fileName(path)));
    } catch (const Error& error) {
        emit failed(qt(error.what()));
    }
}

} // namespace halfwise
