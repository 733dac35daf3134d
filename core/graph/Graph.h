#pragma once

#include "core/base/Progress.h"
#include "core/graph/Trace.h"
#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

#include <array>

namespace halfwise {

class Pt2Archive;

/// The traces for batches that have one shape and take one path through the model's branches, as indices into
/// `Graph::traces`: one trace of the model in its stored dtypes, and one for each dtype.
struct Form {
    std::size_t stored = 0;
    PerPlanDType<std::optional<std::size_t>> byDType;
};

/// Additional traces of a captured model: either in its stored dtypes under autocast, or under one particular plan.
struct Variant {
    std::optional<DType> autocast;
    bool cudaRules = false; ///< True if the traces used CUDA's autocast lists, and not the CPU's.
    std::optional<std::vector<Rule>> rules;
    /// An index into `Graph::traces` for each `Form` or, if `rules` is set, each batch. Absent where tracing failed.
    std::vector<std::optional<std::size_t>> traces;
};

/// The additional traces that apply to one batch under one plan, as indices into `Graph::traces`.
struct VariantChoice {
    std::optional<std::size_t> wholePlan;
    std::optional<std::size_t> autocast;
    bool autocastIsOtherDevices = false;
};

struct BatchInput {
    std::string name; ///< The name of the model's argument, or empty for a loss function's target.
    TensorData data;
};

struct Batch {
    std::size_t form = 0;
    std::vector<BatchInput> inputs;
    /// For a batch that was never traced, the indices of the `Graph::forms` with its shape. The engine chooses one.
    std::vector<std::size_t> candidates;
    bool hasLoss = true; ///< True if the batch has a real target for the loss function, and not a placeholder.
};

/// Opens a checkpoint that has a graph. For one with only weights, throws an error that says how to name its model.
std::shared_ptr<const Checkpoint> openRunnable(const std::filesystem::path& path);

/// Returns why the graph of a plain torch.export file cannot be run, or nothing if it can or the file is of another
/// kind.
std::optional<std::string> whyGraphCannotRun(const Checkpoint& checkpoint);

/// A model's captured forward pass, with its sample batches.
struct Graph {
    std::shared_ptr<const ModuleTree> tree;
    std::vector<Trace> traces;
    std::vector<Form> forms;
    std::vector<Variant> variants;
    std::vector<Batch> batches;
    std::vector<std::string> notes;         ///< Sentences that every report on this model should show.
    std::vector<std::string> trainingNotes; ///< Sentences about the model that only a training run's report shows.

    /// Loads a .pt2 file's graph, and throws a bad-input error if it has none or that cannot be run. `supplements` are
    /// files with additional traces of the same capture.
    static Graph load(const std::filesystem::path& path, const std::vector<std::string>& supplements = {});

    /// Reads every weight, constant and input once, and throws if one does not fit its checksum.
    void verify(const Progress& progress) const;

    VariantChoice variantsFor(std::size_t batch, const Plan& plan, bool cudaRules) const;
};

} // namespace halfwise
