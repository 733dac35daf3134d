#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The reverse of `resolve`: from a dtype for each module to a few rules that a person can read.
class RuleWriter
{
public:
    /// By the tree's indices. Modules that share a tensor must agree. No value means any, or for a tensor its module's.
    struct Wanted {
        std::vector<std::optional<DType>> modules;
        std::vector<std::optional<DType>> tensors;
    };

    explicit RuleWriter(const ModuleTree& tree);

    /// The first rule is on "*". Of lists that are equally short, it takes the one that starts from `preferred`.
    std::vector<Rule> write(const Wanted& wanted, DType preferred) const;

private:
    /// A match that may stand for many modules.
    struct Sweep {
        std::string match;
        std::vector<std::size_t> modules;
        std::optional<std::size_t> subtree; ///< the module that it names, if it is no pattern
    };

    /// With up to `sweeps` rules for many modules, and then the rest by name.
    std::vector<Rule> writeFrom(DType base, std::size_t sweeps, const Wanted& wanted) const;
    /// The one that puts right the most modules beyond those that it puts wrong, if that is worth a rule.
    std::optional<std::pair<const Sweep*, DType>> bestSweep(const std::vector<DType>& now, const Wanted& wanted) const;

    const ModuleTree& m_tree;
    std::vector<Sweep> m_sweeps; ///< the plainest first
};

} // namespace halfwise
