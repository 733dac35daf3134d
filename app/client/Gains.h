#pragma once

// What a plan gains: its time and its peak memory in plain eager PyTorch, beside fp32 and autocast.

#include "app/client/Runner.h"
#include "core/export/Snippet.h"

namespace halfwise {

/// One way to run the model.
struct Gain {
    std::string name;    ///< "plan", "fp32" or "autocast"
    std::string failure; ///< why nothing was measured, if so
    double seconds = 0;  ///< the median
    int passes = 0;
    std::uint64_t peakBytes = 0;
    std::uint64_t casts = 0; ///< between floating dtypes, in one pass or step
    bool repaired = false;   ///< PyTorch refuses it as it is, so every call was watched

    bool isMeasured() const { return failure.empty(); }
};

/// The plan, fp32 and autocast, for inference or for a training step.
struct GainComparison {
    bool trains = false;
    Gain plan;
    Gain fp32;
    Gain autocast;

    std::array<const Gain*, 3> all() const { return {&plan, &fp32, &autocast}; }
    std::string_view title() const { return trains ? "Training step" : "Inference"; }
};

struct GainReport {
    std::string device;
    std::string torchVersion;
    std::string batch; ///< its inputs' shapes
    DType autocastDType = DType::Bf16;
    std::vector<GainComparison> comparisons;

    /// Then memory is an estimate, and the times say nothing about a GPU.
    bool isOnCpu() const { return device == "cpu"; }
    /// Whether the plan fails or takes more memory than fp32, or on a GPU more time.
    bool disappoints(const GainComparison& comparison) const;
    std::string labelOf(const Gain& gain) const;
    std::string verdict(const GainComparison& comparison) const;
    std::vector<std::string> notes() const;
    OrderedJson toJson(const GainComparison& comparison) const;
};

struct GainOptions {
    enum class Work { Inference, Training, Both };

    std::string device = "auto";
    Work work = Work::Inference; ///< `Both` leaves training out for a model with no loss
    SnippetOptimizer optimizer;
};

/// Runs the model's source in its own Python. Throws if it has no source.
GainReport measureGains(Runner& runner, const Model& model, const ModuleTree& tree, const PlanToWrite& given,
                        const GainOptions& options, const Progress& progress);

/// "12.3 ms" or "4.56 s".
std::string formatSeconds(double seconds);
/// Such as "0.52×", or nothing unless both are positive.
std::string formatRatio(double value, double base);

} // namespace halfwise
