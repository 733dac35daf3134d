#pragma once

#include "core/graph/Alignment.h"
#include "core/graph/Graph.h"
#include "core/plan/Resolution.h"

namespace halfwise {

/// A place in the executor's table of values.
struct Slot {
    enum class Kind { Computed, Weight, Constant, Input };

    Kind kind = Kind::Computed;
    std::size_t index = 0; ///< of the checkpoint's tensor or the batch's input
    const TensorData* constant = nullptr;
};

struct Step {
    enum class Kind { Operation, Enter, Leave };

    /// One tensor at a boundary: it goes from operands[i] to results[i].
    struct Passage {
        int position;
        std::optional<DType> cast;
    };

    Kind kind = Kind::Operation;
    std::size_t module = 0; ///< at a boundary, the callee
    std::size_t call = 0;   ///< the call's key, which is 0 outside the model
    std::size_t caller = 0; ///< at a boundary, the calling module; the root is its own
    std::vector<std::size_t> operands;
    std::vector<std::size_t> results;
    std::vector<std::size_t> releases; ///< slots that no later step reads
    std::string_view source;

    const Operation* operation = nullptr;
    /// With no trace in the module's dtype, a literal of the traced dtype (first) stands for the module's (second).
    std::optional<std::pair<DType, DType>> retype;
    std::optional<DType> autocast; ///< the plan's, or that of a block in the model's code
    std::vector<Passage> passages;

    DType literal(DType named) const { return retype && retype->first == named ? retype->second : named; }
    /// A line of PyTorch's own, such as the one that every nn.Linear runs, goes wrong for another cause in each module.
    bool isInModelsOwnCode() const { return !source.empty() && source.find("/torch/nn/") == std::string_view::npos; }
    std::string_view operatorName() const { return operation ? std::string_view(operation->target) : "cast"; }
};

/// A forward pass under one plan: each module call comes from the trace in that module's dtype, with casts between.
/// It points into the graph, which must outlive it.
struct Program {
    std::vector<Slot> slots;
    std::vector<Step> steps;
    std::vector<std::size_t> outputs;
    std::vector<std::string> outputNames;
    std::optional<std::size_t> loss;

    /// The program serves every batch with this one's form and variants. `cudaRules` says whose autocast applies.
    static Program link(const Graph& graph, std::size_t batch, const Plan& plan, bool cudaRules);

    /// For each step, the step of `other` that does the same work.
    Counterparts counterpartsIn(const Program& other) const;
};

} // namespace halfwise
