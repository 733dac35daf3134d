#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The number of values in a module's subtree, and their bytes by dtype. A tied tensor counts once.
struct Totals {
    PerDType<std::uint64_t> bytes{};
    std::uint64_t values = 0;

    std::uint64_t allBytes() const;
    void add(DType dtype, std::uint64_t count);
};

/// Returns the totals of the whole model under a plan.
Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution);
/// Returns the totals of each module's subtree under a plan, by the tree's indices.
std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
