#pragma once

#include "core/graph/Alignment.h"
#include "core/graph/Graph.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// One entry in the executor's table of values, with where its value comes from.
struct Slot {
    enum class Kind { Computed, Weight, Constant, Input };

    Kind kind = Kind::Computed;
    std::size_t index = 0; ///< For a Weight or an Input, its index in the checkpoint or the batch.
    const TensorData* constant = nullptr;
};

/// One step of a program: an operator call, or the boundary at which a module call is entered or left.
struct Step {
    enum class Kind { Operation, Enter, Leave };

    /// One tensor that crosses a boundary, with its cast if it needs one. Passage i goes from operands[i] to
    /// results[i].
    struct Passage {
        int position;
        std::optional<DType> cast;
    };

    Kind kind = Kind::Operation;
    std::size_t module = 0; ///< The module whose code runs or, at a boundary, the module that is called.
    std::size_t call = 0;   ///< The `Call::key` of the module call, or 0 outside the model.
    std::size_t caller = 0; ///< At a boundary, the calling module. The root is its own caller.
    std::vector<std::size_t> operands;
    std::vector<std::size_t> results;
    std::vector<std::size_t> releases; ///< The slots that can be freed after this step, since no later step reads them.
    std::string_view source;

    const Operation* operation = nullptr;
    /// Set if the module has no trace in its own dtype. A dtype argument equal to `first` is then replaced by `second`.
    std::optional<std::pair<DType, DType>> retype;
    std::optional<DType> autocast; ///< The autocast dtype in force, from the plan or from a block in the model's code.
    std::vector<Passage> passages;

    DType literal(DType named) const { return retype && retype->first == named ? retype->second : named; }
    /// Returns whether the step's source line is the model's own. A line of torch.nn, such as the one that every
    /// nn.Linear runs, can fail for a different cause in each module.
    bool isInModelsOwnCode() const { return !source.empty() && source.find("/torch/nn/") == std::string_view::npos; }
    std::string_view operatorName() const { return operation ? std::string_view(operation->target) : "cast"; }
};

/// A forward pass under one plan: each module call comes from the trace in that module's dtype, with casts between.
/// A program points into its graph, which must outlive it.
struct Program {
    std::vector<Slot> slots;
    std::vector<Step> steps;
    std::vector<std::size_t> outputs;
    std::vector<std::string> outputNames;
    std::optional<std::size_t> loss;

    /// Builds the program for a batch under a plan. It also serves every batch with the same form and variants.
    /// `cudaRules` chooses CUDA's autocast lists in place of the CPU's.
    static Program link(const Graph& graph, std::size_t batch, const Plan& plan, bool cudaRules);

    /// Returns for each step the index of the step in `other` that does the same work.
    Counterparts counterpartsIn(const Program& other) const;
};

} // namespace halfwise
