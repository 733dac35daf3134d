#pragma once

#include "app/gui/controllers/Controller.h"
#include "core/plan/edits/Presets.h"

namespace halfwise {

/// Applies presets and a rounding to the current plan, and loads and saves plan files.
class PlanController : public Controller
{
    Q_OBJECT

public:
    explicit PlanController(const Context& context);

    void applyPreset(Preset preset);
    /// Returns the 4-bit integer format with the longest groups that fit every linear layer of the open model.
    LowBitFormat fourBitFormat() const;
    /// Sets how the plan rounds, as one undo step. GPTQ is then calibrated on the samples that the model has now.
    void setRounding(Rounding rounding);
    /// Returns the samples that choosing GPTQ would take, or nothing if the open model cannot run.
    const std::optional<Calibration>& presentSamples() const { return m_samples; }
    void load(const QString& path);
    void save(const QString& path);

signals:
    /// Emitted once `presentSamples` is known for a model that has been opened.
    void samplesChanged();

private:
    void findSamples();
    /// Offers to calibrate again if the open model has been given other data than its plan's GPTQ has.
    void followSamples(const std::optional<Calibration>& samples);

    QString m_title; ///< The title of the model that has `m_samples`.
    std::optional<Calibration> m_samples;
};

} // namespace halfwise
