#pragma once

#include "core/base/Json.h"
#include "core/numeric/DType.h"

#include <array>

namespace halfwise {

/// The time and the peak memory of one way to run a model in eager PyTorch.
struct BenchmarkVariant {
    std::string name;    ///< "plan", "fp32" or "autocast"
    std::string failure; ///< Why this way of running the model could not be measured, or empty if it was.
    double seconds = 0;  ///< The median time of a pass or a training step.
    int passes = 0;
    std::uint64_t peakBytes = 0;
    std::uint64_t casts = 0; ///< The casts between floating dtypes in one forward pass or training step.
    bool repaired = false;   ///< True if the model ran only with repairs, whose cost `seconds` includes.

    bool isMeasured() const { return failure.empty(); }
};

/// The time and memory of the plan, of fp32 and of autocast, for inference or for a training step.
struct BenchmarkComparison {
    bool trains = false;
    BenchmarkVariant plan;
    BenchmarkVariant fp32;
    BenchmarkVariant autocast;

    std::array<const BenchmarkVariant*, 3> all() const { return {&plan, &fp32, &autocast}; }
    std::string_view title() const { return trains ? "Training step" : "Inference"; }
};

struct BenchmarkReport {
    std::string device;
    std::string torchVersion;
    std::string batch; ///< The shapes of the batch that the benchmark ran on, as text.
    DType autocastDType = DType::Bf16;
    std::vector<BenchmarkComparison> comparisons;

    /// Returns true if the benchmark ran on a CPU, where memory is an estimate and times say nothing about a GPU.
    bool isOnCpu() const { return device == "cpu"; }
    /// Returns true if the plan fails, takes more memory than fp32, or on a GPU takes more time.
    bool disappoints(const BenchmarkComparison& comparison) const;
    std::string labelOf(const BenchmarkVariant& variant) const;
    std::string verdict(const BenchmarkComparison& comparison) const;
    std::vector<std::string> notes() const;
    /// Returns what `halfwise bench --json` prints for one of the comparisons.
    OrderedJson toJson(const BenchmarkComparison& comparison) const;
};

/// Formats a duration as "12.3 ms" or "4.56 s".
std::string formatSeconds(double seconds);
/// Formats `value / base` as "0.52×". Returns an empty text unless both are positive.
std::string formatRatio(double value, double base);

} // namespace halfwise
