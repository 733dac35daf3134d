#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// Turns a dtype for each module into a few rules that a person can read. This is the reverse of `resolve`.
class RuleWriter
{
public:
    /// The dtypes that the rules must give, by the tree's indices. Modules that share a tensor must agree. A module
    /// with no value may get any dtype, and a tensor with no value follows its module.
    struct Wanted {
        std::vector<std::optional<DType>> modules;
        std::vector<std::optional<DType>> tensors;
    };

    explicit RuleWriter(const ModuleTree& tree);

    /// Returns rules that give the wanted dtypes, starting with one on "*". Among equally short lists, it picks the one
    /// whose first rule has the dtype `preferred`.
    std::vector<Rule> write(const Wanted& wanted, DType preferred) const;

private:
    /// A candidate match that reaches many modules with one rule: a subtree, a class or a pattern.
    struct GroupMatch {
        std::string match;
        std::vector<std::size_t> modules;
        std::optional<std::size_t> subtree; ///< The root module of the matched subtree. Absent for a class or pattern.
    };

    /// Returns rules that set `base` everywhere, then use up to `groupRules` group matches, then name the remaining
    /// modules.
    std::vector<Rule> writeFrom(DType base, std::size_t groupRules, const Wanted& wanted) const;
    /// Returns the match and dtype of the rule that moves the most modules from `now` to their wanted dtype, net of
    /// those that it moves away. Returns nothing if no match gains enough to be worth a rule.
    std::optional<std::pair<const GroupMatch*, DType>> bestGroupMatch(const std::vector<DType>& now,
                                                                      const Wanted& wanted) const;

    const ModuleTree& m_tree;
    std::vector<GroupMatch> m_groupMatches; ///< The subtrees, classes and patterns for rules, simplest first.
};

} // namespace halfwise
