#pragma once

#include "core/numeric/ExponentHistogram.h"
#include "core/plan/LossScale.h"

#include <optional>
#include <string>

namespace halfwise {

/// A scale from step to step. A dynamic one follows `torch.amp.GradScaler` with its defaults.
class LossScaler
{
public:
    explicit LossScaler(const LossScale& setting) : m_kind(setting.kind), m_scale(static_cast<float>(setting.value)) {}

    double scale() const { return m_scale; }
    /// Ends a step, and tells whether its update is to be made.
    bool admits(bool gradientsAreFinite);

private:
    LossScale::Kind m_kind;
    float m_scale;
    int m_goodSteps = 0;
};

/// Recommends a scale from the gradients that pass through fp16.
class ScaleAdvisor
{
public:
    /// `values` were multiplied by `scale`. They join the histogram if they are whole: none has flushed, or is a
    /// repeat.
    void add(const Statistics& values, double scale, bool areWhole);
    /// Of a step whose loss was finite.
    void noteStep(double scale, bool gradientsAreFinite);
    /// Some gradient passes through fp16, whether or not its true values are known.
    void noteFp16() { m_usesFp16 = true; }
    /// A backward pass made inf or NaN that it would make at any scale.
    void noteFailureAtAnyScale() { m_failsAtAnyScale = true; }
    ScaleAdvice advice() const;

private:
    bool m_usesFp16 = false;
    bool m_failsAtAnyScale = false;
    double m_peak = 0;
    double m_leastFailed = Statistics::kInfinity; ///< of the scales that were tried
    double m_leastPassed = Statistics::kInfinity;
    ExponentHistogram m_exponents; ///< without the scale, as far as a power of two can undo it
};

} // namespace halfwise
