#pragma once

#include "app/gui/state/plan/PlanState.h"
#include "core/base/Glob.h"

namespace halfwise {

/// A filter for the module tree: terms separated by spaces, which must all match. docs/window.md lists the terms.
class TreeFilter
{
public:
    explicit TreeFilter(const std::string& text = {});

    bool isEmpty() const { return m_terms.empty(); }
    /// True if an edit of the plan or a new run can change what the filter matches.
    bool followsState() const;
    /// Returns the matching items in tree order. A module whose whole subtree matches is listed without that subtree.
    std::vector<Item> matches(const ModelState& modelState, const PlanState& plan,
                              const std::vector<const Finding*>& findings) const;

private:
    enum class Kind { Word, Pattern, Type, DType, Stored, Finding, Like };

    struct Term {
        Kind kind;
        Glob text;
    };

    std::vector<Term> m_terms;
};

} // namespace halfwise
