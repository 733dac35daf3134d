#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The number of values in a module's subtree, and their bytes by dtype and format. A tied tensor counts once.
struct Totals {
    /// The bytes under one name: that of a dtype, a low-bit format or a file's own encoding.
    using Share = std::pair<std::string, std::uint64_t>;

    PerDType<std::uint64_t> bytes{};
    std::map<std::string, std::uint64_t> quantisedBytes; ///< The codes and scales, by the name of their format.
    std::uint64_t values = 0;

    std::uint64_t allBytes() const;
    std::uint64_t bytesIn(Precision precision) const;
    /// Returns the bytes of the share with that name.
    std::uint64_t bytesIn(const std::string& name) const;
    /// Returns the shares that are not empty: the dtypes in the order of `kDTypes`, and then the formats by name.
    std::vector<Share> shares() const;
    void add(const ModuleTree& tree, const Resolution& resolution, std::size_t tensor);
    void add(const Totals& other);
};

/// Returns the totals of the whole model under a plan.
Totals sumOfAll(const ModuleTree& tree, const Resolution& resolution);
/// Returns the totals of each module's subtree under a plan, by the tree's indices.
std::vector<Totals> sumPerModule(const ModuleTree& tree, const Resolution& resolution);

} // namespace halfwise
