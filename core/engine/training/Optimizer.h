#pragma once

#include "core/engine/exec/Tensors.h"
#include "core/training/TrainingAnalysis.h"

namespace halfwise {

/// Runs SGD or AdamW by the same ATen calls as `torch.optim`, and counts the updates that are lost or make inf or NaN.
class Optimizer
{
public:
    struct Options {
        /// True to update weights in pieces that fit the CPU cache, and false to update them whole on their device.
        bool inTiles;
        /// True if SGD multiplies by the learning rate in fp32, as a GPU does. PyTorch's CPU kernel rounds the rate
        /// first.
        bool likeGpu;
    };

    Optimizer(const Recipe& recipe, Options options) : m_recipe(recipe), m_options(options) {}

    /// Adds a parameter. `weight` must be dense, and is updated in place. `stored` has its values before the plan
    /// rounded them.
    void add(std::size_t tensor, const at::Tensor& weight, const at::Tensor& stored);
    /// Makes the training step `index`: updates the weights and frees their gradients, which are `scale` times the true
    /// ones. A weight with no gradient is left alone.
    std::vector<ParameterUpdate> step(std::size_t index, double scale);
    void dropGradients();

private:
    /// One range of elements of a parameter, its gradient and its optimiser state. Arrays that are not needed are
    /// undefined.
    struct Arrays {
        at::Tensor held;    ///< The weight that the model computes with.
        at::Tensor updated; ///< The weight that the optimiser updates: the master copy, or else `held`.
        at::Tensor average;
        at::Tensor squares;
        at::Tensor momentum;
        at::Tensor gradient;

        Arrays part(std::int64_t start, std::int64_t length) const;
    };

    struct Parameter {
        std::size_t tensor;
        at::Tensor weight;
        Arrays arrays;
        int steps = 0;
    };

    /// One update of some weights, in the form that `countUpdates` takes.
    struct Change {
        at::Tensor before;
        at::Tensor after;
        at::Tensor direction;
        at::Tensor divisor;
    };

    /// Temporary tensors of an update, which are reused from tile to tile.
    struct Scratch {
        at::Tensor before;
        at::Tensor divisor;
        at::Tensor wide;
    };

    /// Lays out a parameter's gradient as its values lie, and makes its state at the first step.
    void prepare(Parameter& parameter) const;
    /// Takes the scale out of the gradients, and limits their norm.
    void clip(double limit, double scale);
    at::Tensor sgdDirection(const Arrays& arrays, at::Tensor gradient, Scratch& scratch) const;
    Change update(const Arrays& arrays, int step, double scale, Scratch& scratch) const;
    at::Tensor trueGradient(const Arrays& arrays, double scale, Scratch& scratch) const;
    UpdateCounts updateInTiles(const Parameter& parameter, double scale) const;
    /// Updates a parameter in one piece, and returns the members of `UpdateCounts` as doubles that are still on the
    /// device.
    at::Tensor updateWhole(const Parameter& parameter, double scale) const;

    Recipe m_recipe;
    Options m_options;
    double m_rate = 0; ///< The learning rate of the present step.
    std::vector<Parameter> m_parameters;
};

} // namespace halfwise
