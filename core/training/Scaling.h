#pragma once

#include "core/numeric/ExponentHistogram.h"
#include "core/plan/training/LossScale.h"

#include <optional>
#include <string>

namespace halfwise {

/// Holds a training run's loss scale. A dynamic scale follows `torch.amp.GradScaler` with its defaults.
class LossScaler
{
public:
    explicit LossScaler(const LossScale& setting) : m_kind(setting.kind), m_scale(static_cast<float>(setting.value)) {}

    double scale() const { return m_scale; }
    /// Ends a training step and adjusts the scale. Returns true if the step's update is to be made, and false to skip
    /// it.
    bool admits(bool gradientsAreFinite);

private:
    LossScale::Kind m_kind;
    float m_scale;
    int m_goodSteps = 0;
};

/// Recommends a loss scale from the gradients that pass through fp16.
class ScaleAdvisor
{
public:
    /// Adds gradients that were multiplied by `scale`. Pass true for `areWhole` to count them in the histogram, which
    /// is right only if none has flushed to zero or been added before.
    void add(const Statistics& values, double scale, bool areWhole);
    /// Notes whether a training step with a finite loss had finite gradients at this loss scale.
    void noteStep(double scale, bool gradientsAreFinite);
    /// Notes that some gradient passes through fp16, whether or not its true values are known.
    void noteFp16() { m_usesFp16 = true; }
    /// Notes that a backward pass made inf or NaN that it would make at any loss scale.
    void noteFailureAtAnyScale() { m_failsAtAnyScale = true; }
    ScaleAdvice advice() const;

private:
    bool m_usesFp16 = false;
    bool m_failsAtAnyScale = false;
    double m_peak = 0;
    double m_leastFailed = Statistics::kInfinity; ///< The least loss scale at which gradients were not finite.
    double m_leastPassed = Statistics::kInfinity;
    ExponentHistogram m_exponents; ///< The binary exponents of the gradients, with the loss scale taken out.
};

} // namespace halfwise
