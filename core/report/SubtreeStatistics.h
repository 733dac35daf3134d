#pragma once

#include "core/plan/ModuleTree.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// What a run measured in one module and in all beneath it.
struct SubtreeStatistics {
    SubtreeStatistics(const RunReport& report, const ModuleTree& tree, std::size_t module);

    ExponentHistogram exponents;
    std::uint64_t values = 0;
    std::uint64_t nonFinite = 0;
    DType narrowest = DType::Fp64; ///< of their dtypes, the one whose range ends first
    std::vector<OperationReport> operations;
    std::optional<std::size_t> firstOverflow; ///< among those operations
};

} // namespace halfwise
