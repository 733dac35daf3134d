#pragma once

#include "core/base/Json.h"
#include "core/export/Snippet.h"
#include "core/numeric/DType.h"
#include "core/plan/Plan.h"

namespace halfwise {

enum class OptimizerKind { AdamW, Sgd };

/// As --optimizer takes it.
std::string_view optimizerKey(OptimizerKind kind);
/// For a sentence.
std::string_view optimizerName(OptimizerKind kind);

// These read what a user typed, or throw a bad-input error that says what is allowed.
OptimizerKind parseOptimizer(std::string_view text);
std::size_t parseSteps(std::string_view text);
double parseLearningRate(std::string_view text);

/// How a model is trained. Every setting of the optimisers that is not here has PyTorch's default.
struct Recipe {
    static constexpr std::size_t kMaxSteps = 10'000'000;

    std::size_t steps = 50;
    OptimizerKind optimizer = OptimizerKind::AdamW;
    double learningRate = 1e-3;
    LossScale lossScale;
    bool masterWeights = false;

    /// With the loss scale and the master weights of a plan, which is where they are saved.
    Recipe under(const Plan& plan) const
    {
        return {steps, optimizer, learningRate, plan.lossScale, plan.masterWeights};
    }
    SnippetOptimizer forSnippet() const { return {optimizer == OptimizerKind::Sgd, learningRate}; }

    OrderedJson toJson() const;
    /// A key that is absent keeps its default.
    static Recipe fromJson(const Json& json);
    bool operator==(const Recipe&) const = default;
};

struct TrainOptions {
    std::string device = "auto";
    bool exact = false;
    std::optional<DType> reference = DType::Fp32;
    Recipe recipe;

    OrderedJson toJson() const;
    static TrainOptions fromJson(const Json& json);
};

} // namespace halfwise
