#pragma once

#include "core/base/Json.h"
#include "core/numeric/DType.h"
#include "core/plan/training/OptimizerSettings.h"
#include "core/report/options/RunOptions.h"

namespace halfwise {

/// How a model is trained.
struct Recipe {
    static constexpr std::size_t kMaxSteps = 10'000'000;

    std::size_t steps = 50;
    OptimizerSettings optimizer;
    LossScale lossScale;
    bool masterWeights = false;

    /// Returns this recipe with the plan's loss scale and master weights, since a plan is where users save those.
    Recipe under(const Plan& plan) const { return {steps, optimizer, plan.lossScale, plan.masterWeights}; }

    bool operator==(const Recipe&) const = default;
};
HALFWISE_DECLARE_JSON(Recipe);

struct TrainOptions {
    RunSettings settings;
    Recipe recipe;
};
HALFWISE_DECLARE_JSON(TrainOptions);

} // namespace halfwise
