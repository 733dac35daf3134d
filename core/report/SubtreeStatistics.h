#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/report/RunReport.h"

#include <set>

namespace halfwise {

/// What a run measured in a module's subtree: the module and all its descendants.
struct SubtreeStatistics {
    SubtreeStatistics(const RunReport& report, const ModuleTree& tree, std::size_t module);

    ExponentHistogram exponents;
    std::uint64_t values = 0;
    std::uint64_t nonFinite = 0;    ///< The number of inf and NaN results, without the infinities of `harmless`.
    std::set<std::string> harmless; ///< The run's `modulesWithHarmlessInfinities`.
    DType narrowest = DType::Fp64;  ///< The dtype of least range among the subtree's modules.
    std::vector<OperationReport> operations;
    std::optional<std::size_t> firstOverflow; ///< The index in `operations` of the first operation that overflows.
};

} // namespace halfwise
