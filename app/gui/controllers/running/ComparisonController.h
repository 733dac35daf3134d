#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Compares plans: the named plans with each other, and the current plan's time and memory with fp32 and autocast.
/// Also compares the open checkpoint with another.
class ComparisonController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Runs the named and the current plans that have no results yet. If `benchmarks`, also times those not yet timed,
    /// and given a `measure` evaluates those that lack it.
    void compare(bool benchmarks, const std::optional<Measure>& measure = {});
    /// Measures the time and the peak memory of inference and of a training step under the current plan.
    void benchmark(const OptimizerSettings& optimizer);
    /// Compares the values in a checkpoint on this computer with the open model's stored ones.
    void diff(const std::filesystem::path& other);

signals:
    void diffStarted(const QString& other);
};

} // namespace halfwise
