#include "app/gui/controllers/PlanController.h"

#include "app/jobs/exporting/SaveJob.h"
#include "app/sources/CalibrationSamples.h"
#include "core/search/FormatChoice.h"

namespace halfwise {

PlanController::PlanController(const Context& context) : Controller(context)
{
    connect(&m_state.plan, &PlanState::refused, this,
            [this](const QString& reason) { m_messages.fail(About::Outcome, reason); });
    connect(&m_state.model, &ModelState::opened, this, &PlanController::findSamples);
}

void PlanController::findSamples()
{
    const ModelState& open = m_state.model;
    m_files.run([this, model = open.model(), tree = open.tree(), runs = open.canRun(), generation = open.generation()] {
        return [this, generation, samples = runs ? std::optional(calibrationOn(model, *tree)) : std::nullopt] {
            if (generation == m_state.model.generation())
                followSamples(samples);
        };
    });
}

void PlanController::followSamples(const std::optional<Calibration>& samples)
{
    const std::optional<Calibration> before = std::exchange(m_samples, samples);
    const bool isSameModel = std::exchange(m_title, m_state.model.title()) == m_state.model.title();
    emit samplesChanged();
    const Plan& plan = m_state.plan.current();
    if (!isSameModel || !m_samples || m_samples == before || plan.rounding != Rounding::Gptq || !plan.calibration ||
        plan.calibration->options == m_samples->options)
        return;
    m_messages.note(About::Plan,
                    tr("The model has other data now, and GPTQ is still calibrated on its earlier samples (%1).")
                        .arg(qt(plan.calibration->label())),
                    {tr("Recalibrate"), [this] {
                         setRounding(Rounding::Gptq);
                         m_messages.succeed(tr("GPTQ now takes the model's present samples."));
                     }});
}

void PlanController::setRounding(Rounding rounding)
{
    Plan plan = m_state.plan.current();
    plan.rounding = rounding;
    plan.calibration = rounding == Rounding::Gptq ? m_samples : std::nullopt;
    if (plan != m_state.plan.current())
        m_messages.attempt([&] {
            m_state.plan.replace(plan, rounding == Rounding::Gptq ? tr("round by GPTQ") : tr("round to nearest"));
        });
}

LowBitFormat PlanController::fourBitFormat() const
{
    const ModuleTree& tree = *m_state.model.tree();
    LowBitFormat format = LowBitFormat::parse("int4");
    for (const LinearLayer& layer : linearLayersOf(tree, m_state.plan.current().saved)) {
        if (layer.weight)
            format = narrowedToFit(format, tree.tensors()[*layer.weight]);
    }
    return format;
}

void PlanController::applyPreset(Preset preset)
{
    m_messages.attempt([&] {
        Plan plan = m_state.plan.current();
        halfwise::applyPreset(preset, *m_state.model.tree(), plan);
        plan = m_state.plan.withoutUnmatchedInputs(std::move(plan));
        if (!plan.runsLike(m_state.plan.current()))
            m_state.plan.replace(plan, tr("apply a preset"));
    });
}

void PlanController::load(const QString& path)
{
    m_files.read(tr("Reading %1").arg(fileNameOf(path)), [=, this, title = m_state.model.title()] {
        return [=, this, plan = Plan::load(path.toStdString())] {
            if (title == m_state.model.title())
                m_messages.attempt([&] { m_state.plan.replace(plan, tr("load a plan")); });
        };
    });
}

void PlanController::save(const QString& path)
{
    const auto job = [=, this, input = m_state.run.jobInput(),
                      inputs = m_state.inputFiles()](const Progress& progress) {
        savePlan(input.planToWrite(), *input.tree, path.toStdString(), inputs, progress);
        return [=, this, plan = input.plan] {
            if (plan == m_state.plan.current())
                m_state.project.markPlanWritten();
            m_messages.succeed(tr("Saved the plan as %1.").arg(fileNameOf(path)));
        };
    };
    m_files.start(tr("Saving %1").arg(fileNameOf(path)), job);
}

} // namespace halfwise
