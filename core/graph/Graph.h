#pragma once

#include "core/base/Progress.h"
#include "core/graph/Trace.h"
#include "core/plan/ModuleTree.h"
#include "core/plan/Plan.h"

#include <array>

namespace halfwise {

class Pt2Archive;

/// The traces that serve batches of one shape and one way through the model's branches.
struct Form {
    std::size_t stored = 0;
    PerPlanDType<std::optional<std::size_t>> byDType;
};

/// Further traces: of the stored model under autocast, or of one very plan.
struct Variant {
    std::optional<DType> autocast;
    bool cudaRules = false; ///< whose autocast it was
    std::optional<std::vector<Rule>> rules;
    /// By form or, with `rules`, by batch. Absent where tracing failed.
    std::vector<std::optional<std::size_t>> traces;
};

/// Which of the variants serve one batch under one plan.
struct VariantChoice {
    std::optional<std::size_t> wholePlan;
    std::optional<std::size_t> autocast;
    bool autocastIsOtherDevices = false;
};

struct BatchInput {
    std::string name; ///< the model's argument; empty for a loss function's target
    TensorData data;
};

struct Batch {
    std::size_t form = 0;
    std::vector<BatchInput> inputs;
    /// For values that were never traced: the forms of this shape, of which the engine has to choose one.
    std::vector<std::size_t> candidates;
    bool hasLoss = true; ///< false if the target is only a stand-in
};

/// Throws a bad-input error, which says how to attach one, for a checkpoint that has no graph.
std::shared_ptr<const Checkpoint> openRunnable(const std::filesystem::path& path);

/// Why the graph of a plain torch.export file cannot be run, as a note. Absent if it can, and for any other file.
std::optional<std::string> obstacleIn(const Checkpoint& checkpoint);

/// A model's captured forward pass, with its sample batches.
struct Graph {
    std::shared_ptr<const ModuleTree> tree;
    std::vector<Trace> traces;
    std::vector<Form> forms;
    std::vector<Variant> variants;
    std::vector<Batch> batches;
    std::vector<std::string> notes;         ///< what every report on it should say
    std::vector<std::string> trainingNotes; ///< and what a report on training should add

    /// Throws a bad-input error for a checkpoint that has no graph, or one that cannot be run.
    /// `supplements` are files with further variants of this very capture.
    static Graph load(const std::filesystem::path& path, const std::vector<std::string>& supplements = {});

    /// Reads every weight, constant and input once, and throws if one does not fit its checksum.
    void verify(const Progress& progress) const;

    VariantChoice variantsFor(std::size_t batch, const Plan& plan, bool cudaRules) const;
};

} // namespace halfwise
