#pragma once

#include "core/base/Progress.h"
#include "core/base/SampleChoice.h"
#include "core/graph/Trace.h"
#include "core/plan/Plan.h"
#include "core/plan/tree/ModuleTree.h"

#include <array>
#include <deque>

namespace halfwise {

class Pt2Archive;

/// The traces for batches that have one shape and take one path through the model's branches, as indices into
/// `Graph::traces`: one trace of the model in its stored dtypes, and one for each dtype.
struct Form {
    std::size_t stored = 0;
    PerPlanDType<std::optional<std::size_t>> byDType;
    /// Traces in which a weight has another dtype than the module whose code reads that dtype.
    std::vector<std::size_t> mixed;
};

/// The traces of a captured model in its stored dtypes under one autocast.
struct Variant {
    std::optional<DType> autocast;
    bool cudaRules = false; ///< True if the traces used CUDA's autocast lists, and not the CPU's.
    /// An index into `Graph::traces` for each `Form`. Absent where the pass failed.
    std::vector<std::optional<std::size_t>> traces;
};

/// The passes of the live model over every batch under one plan.
struct Recording {
    Plan plan;
    std::vector<std::size_t> traces; ///< An index into `Graph::traces` for each batch. Empty if a pass failed.
    /// The digests of each batch's outputs. Absent for a batch that ran dry.
    std::vector<std::optional<std::vector<std::string>>> outputs;
    bool hasOutputs = false; ///< True if no batch ran dry.
    bool isGeneral = false;  ///< True if the traces also hold for other inputs and weights.
    std::string device;
    std::optional<bool> exact; ///< Whether the passes ran without the stand-in. Absent if that made no difference.
    std::string failure;       ///< A clause on where the model raises under the plan, or empty.
    std::string obstacle;      ///< A clause on why the passes did not run on `device`, or empty.
    std::string torchVersion;
    bool isNew = false; ///< True if Python made the passes for this process, and false if they were cached.
};

/// The additional traces that apply to one batch under one plan, as indices into `Graph::traces`.
struct VariantChoice {
    std::optional<std::size_t> wholePlan;
    bool isLiteral = false; ///< True if `wholePlan` is the very pass over this batch, and not a general trace.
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
    std::deque<Trace> traces; ///< Programs point into these, while supplements add more.
    std::vector<Form> forms;
    std::vector<Variant> variants;
    std::vector<Recording> recordings; ///< At most one for a plan, which a program of that plan is linked from.
    std::vector<Batch> batches;
    std::optional<SampleChoice> samples;    ///< Absent if the file does not say.
    std::vector<std::string> notes;         ///< Sentences that every report on this model should show.
    std::vector<std::string> trainingNotes; ///< Sentences about the model that only a training run's report shows.

    /// The key of each module call, by its caller's key, its module, and how often that caller has called it before.
    std::map<std::tuple<std::size_t, std::size_t, std::size_t>, std::size_t> callKeys;

    /// Loads a .pt2 file's graph, and throws a bad-input error if it has none or that cannot be run. It can be
    /// cancelled between two traces.
    static Graph load(const std::filesystem::path& path, const Progress& progress = {});
    /// Adds the traces of a supplement to this capture, and returns its recording if it has one.
    std::optional<Recording> supplement(const std::filesystem::path& path);

    /// Reads every weight, constant and input once, and throws if one does not fit its checksum.
    void verify(const Progress& progress) const;

    VariantChoice variantsFor(std::size_t batch, const Plan& plan, bool cudaRules) const;
};

} // namespace halfwise
