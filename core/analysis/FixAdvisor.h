#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/plan/Edit.h"

namespace halfwise {

/// Proposes the plan edits that should remove a finding, from the graph and one pass's measurements. It runs nothing.
class FixAdvisor
{
public:
    FixAdvisor(const ModuleTree& tree, const Resolution& resolution, const MeasuredPass& pass)
        : m_tree(tree), m_resolution(resolution), m_pass(pass)
    {
    }

    /// A wide module is no help if its result returns to a narrow one, so these widen the whole path of the values.
    Edits forOverflow(std::size_t step) const;
    Edits forUnderflow(std::size_t step) const;
    Edits forRepair(std::size_t step, const Repair& repair) const;
    /// Widens the modules that compute the scores behind the step's choice.
    Edits forChoice(std::size_t step) const;
    /// Keeps the input wide, and its way to the step at which its rounding does harm, if there is one.
    Edits forInput(const InputCast& cast, std::optional<std::size_t> step) const;
    /// Widens the step's module without its children.
    Edits forOwnCode(std::size_t step) const;

private:
    using Misfit = std::function<bool(const Statistics&)>;

    Edits widenPath(std::size_t step, const Misfit& misfits) const;
    /// The modules that make, use or hand on the misfitting values around a step of the reference.
    std::set<std::size_t> carriers(std::size_t start, const Misfit& misfits) const;
    void widen(std::size_t module, DType narrow, Edits& edits) const;

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    const MeasuredPass& m_pass;
};

} // namespace halfwise
