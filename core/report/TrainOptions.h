#pragma once

#include "core/base/Json.h"
#include "core/export/Snippet.h"
#include "core/numeric/DType.h"
#include "core/report/RunOptions.h"

namespace halfwise {

enum class OptimizerKind { AdamW, Sgd };

/// Returns the name that --optimizer takes, such as "adamw".
std::string_view optimizerKey(OptimizerKind kind);
/// Returns the optimiser's name for a sentence, such as "AdamW".
std::string_view optimizerName(OptimizerKind kind);

// Each of these functions reads what a user typed, or throws a bad-input error that says what is allowed.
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

    /// Returns this recipe with the plan's loss scale and master weights, since a plan is where users save those.
    Recipe under(const Plan& plan) const
    {
        return {steps, optimizer, learningRate, plan.lossScale, plan.masterWeights};
    }
    SnippetOptimizer forSnippet() const { return {optimizer == OptimizerKind::Sgd, learningRate}; }

    bool operator==(const Recipe&) const = default;
};
HALFWISE_DECLARE_JSON(Recipe);

struct TrainOptions {
    RunSettings settings;
    Recipe recipe;
};
HALFWISE_DECLARE_JSON(TrainOptions);

} // namespace halfwise
