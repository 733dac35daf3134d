#pragma once

// What changed between two checkpoints of any formats. The results are plain values, and keep no file open.

#include "core/base/Progress.h"
#include "core/diff/ValueChanges.h"

#include <array>
#include <memory>
#include <optional>
#include <vector>

namespace halfwise {

struct Checkpoint;

/// A tensor that both checkpoints hold. Each pair has the first checkpoint's entry and then the second's.
struct TensorDiff {
    std::array<std::string, 2> names;
    std::array<std::string, 2> dtypes; ///< The name of a dtype, or of an encoding such as "q4_k".
    std::array<std::vector<std::int64_t>, 2> shapes;
    std::array<std::uint64_t, 2> bytes{};
    ValueChanges changes;
    /// The name under which the pair first occurs, if both checkpoints tie it to that. Totals count it there alone.
    std::string tiedTo;
    std::string obstacle; ///< Why the values were not compared, such as "The shapes differ." Empty if they were.

    const std::string& name() const { return names[0]; }
};

/// A module of the first checkpoint whose subtree has compared tensors.
struct ModuleDiff {
    std::string path;
    std::size_t parent = 0;            ///< An index into `CheckpointDiff::modules`. The root is its own parent.
    std::vector<std::size_t> children; ///< Indices into `CheckpointDiff::modules`, the worst first.
    std::vector<std::size_t> tensors; ///< The module's own, as indices into `CheckpointDiff::tensors`, the worst first.
    ValueChanges changes;             ///< The changes in the whole subtree.
    double worstError = 0;            ///< The largest error of a tensor in the subtree, by which modules are sorted.
};

struct CheckpointDiff {
    std::array<std::string, 2> paths;
    std::array<std::string, 2> formats;
    std::array<std::uint64_t, 2> bytes{}; ///< The size of all tensors of each checkpoint.
    /// What was cut from the start of each checkpoint's names to match them, such as "state_dict.", or nothing.
    std::array<std::string, 2> prefixes;

    std::vector<TensorDiff> tensors;     ///< The tensors whose values were compared, the worst first.
    std::vector<TensorDiff> notCompared; ///< The tensors with an `obstacle`, in the first checkpoint's order.
    std::vector<ModuleDiff> modules;     ///< The root, which is always there, and then parents before their children.
    std::vector<std::string> onlyInFirst;
    std::vector<std::string> onlyInSecond;
    std::vector<std::string> notes; ///< Printable sentences for the user.
    std::string changedNames;       ///< Printable patterns for the changed tensors, if those are several and not all.

    const ValueChanges& total() const { return modules.at(0).changes; }
    std::size_t changedTensors() const;
    /// Returns a printable sentence or two that sum the comparison up.
    std::string verdict() const;
};

/// Compares the values of the tensors that two checkpoints share, in constant memory. Errors are relative to `first`.
CheckpointDiff diffCheckpoints(const std::shared_ptr<const Checkpoint>& first,
                               const std::shared_ptr<const Checkpoint>& second, const Progress& progress);

} // namespace halfwise
