#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// What lies in a module and beneath it, by dtype. A tied tensor counts once.
struct Totals {
    PerDType<std::uint64_t> bytes{};
    std::uint64_t values = 0;

    std::uint64_t allBytes() const;
    void add(DType dtype, std::uint64_t count);
};

/// Of the whole model.
Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution);
/// One entry per module.
std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
