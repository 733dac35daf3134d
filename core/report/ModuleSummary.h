#pragma once

// A run's figures for whole subtrees, which the module tree and the plots along the model share.

#include "core/plan/tree/ModuleTree.h"
#include "core/report/RunReport.h"

#include <set>

namespace halfwise {

/// The figures of a module with its subtree, or of its own code alone. Peaks are maxima, counts are sums, and the
/// headroom is the least. `error` is that of the module's results, or the worst of its children's if it is never
/// called, and `ownError` is the worst of any module in it. `ranges` end at the peak, and have no RMS where they merge.
struct ModuleSummary : ModuleReport {
    std::size_t module = 0;
    std::size_t count = 0;  ///< The number of modules in it that made a result.
    bool isOwnCode = false; ///< True if it leaves out the module's children.
    /// The results that modules keep in a wider dtype than their own, which count neither in `ranges` nor in `peak`.
    std::vector<DTypeRange> widerRanges;
    /// The largest magnitude in the reference, among the modules whose peak leaves nothing out.
    std::optional<double> referencePeak;
    std::size_t ownErrorModule = 0;       ///< The module that makes `ownError`.
    std::uint64_t harmlessInfinities = 0; ///< The part of `infinities` that is no fault, as in a mask.

    /// Returns the module's name, with "itself" if its children are left out.
    std::string label() const;
    /// Returns the dtype whose limits are the ones to compare the peak with.
    DType dtypeOfPeak() const;
    /// Returns `referencePeak` if the peak is known to be more than a tenth away from it.
    std::optional<double> differentReferencePeak() const;
};

/// Returns the summary of each module's subtree, by the tree's indices.
std::vector<ModuleSummary> summarizeSubtrees(const RunReport& report, const ModuleTree& tree);

/// Returns for each module the one that stands for it: the highest closed module above it, or else itself.
std::vector<std::size_t> representativesOf(const ModuleTree& tree, const std::set<std::size_t>& open);

/// Returns the summaries of the closed modules in sight and of the open ones' own code, in the order of execution.
/// Every result of the run is in exactly one of them.
std::vector<ModuleSummary> summarizeInSight(const RunReport& report, const ModuleTree& tree,
                                            const std::set<std::size_t>& open);

/// Returns the summary of each module's own code, in the order of execution.
std::vector<ModuleSummary> summarizeEachModule(const RunReport& report, const ModuleTree& tree);

/// Formats a peak. After an overflow that is "inf", since the largest finite value would look harmless.
std::string peakText(std::optional<double> peak, std::optional<double> headroom);

} // namespace halfwise
