#pragma once

#include "app/gui/Document.h"
#include "core/base/Glob.h"

namespace halfwise {

/// What the user has typed above the tree: terms with spaces between, which must all hold. docs/window.md lists them.
class TreeFilter
{
public:
    explicit TreeFilter(const std::string& text = {});

    bool isEmpty() const { return m_terms.empty(); }
    /// Whether an edit of the plan or a run can change what it finds.
    bool followsState() const;
    /// In the tree's order. A module stands for what lies beneath it, where that matches only through it.
    std::vector<Item> matches(const Document& document, const std::vector<const Finding*>& findings) const;

private:
    enum class Kind { Word, Pattern, Type, DType, Stored, Finding, Like };

    struct Term {
        Kind kind;
        Glob text;
    };

    std::vector<Term> m_terms;
};

} // namespace halfwise
