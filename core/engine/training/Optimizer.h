#pragma once

#include "core/engine/exec/Tensors.h"
#include "core/training/TrainingAnalysis.h"

namespace halfwise {

/// SGD or AdamW, as the same ATen calls that `torch.optim` makes, and a count of what became of each update.
class Optimizer
{
public:
    struct Manner {
        /// Tiles that stay in the cache, counted by our own code. Otherwise whole tensors, counted on their device.
        bool inTiles;
        /// SGD multiplies by the learning rate in fp32, as a GPU does. PyTorch's CPU kernel rounds that rate first.
        bool likeGpu;
    };

    Optimizer(const Recipe& recipe, Manner manner) : m_recipe(recipe), m_manner(manner) {}

    /// `weight` is dense, and is updated in place. `stored` has its values before the plan rounded them.
    void add(std::size_t tensor, const at::Tensor& weight, const at::Tensor& stored);
    /// Uses up the weights' gradients, which are `scale` times the true ones. A weight that has none is left alone.
    std::vector<ParameterUpdate> step(double scale);
    void dropGradients();

private:
    /// The same stretch of each of a parameter's arrays. Those that are not needed are undefined.
    struct Arrays {
        at::Tensor held;    ///< the model's own weight
        at::Tensor updated; ///< that, or its master copy
        at::Tensor average;
        at::Tensor squares;
        at::Tensor gradient;

        Arrays part(std::int64_t start, std::int64_t length) const;
    };

    struct Parameter {
        std::size_t tensor;
        at::Tensor weight;
        Arrays arrays;
        int steps = 0;
    };

    /// What `countUpdates` takes.
    struct Change {
        at::Tensor before;
        at::Tensor after;
        at::Tensor direction;
        at::Tensor divisor;
    };

    /// Room for the values between the calls, which one tile leaves to the next.
    struct Scratch {
        at::Tensor before;
        at::Tensor divisor;
        at::Tensor wide;
    };

    Change update(const Arrays& arrays, int step, double scale, Scratch& scratch) const;
    at::Tensor trueGradient(const Arrays& arrays, double scale, Scratch& scratch) const;
    UpdateCounts updateInTiles(const Parameter& parameter, double scale) const;
    /// The members of UpdateCounts as doubles, still on the device.
    at::Tensor updateWhole(const Parameter& parameter, double scale) const;

    Recipe m_recipe;
    Manner m_manner;
    std::vector<Parameter> m_parameters;
};

} // namespace halfwise
