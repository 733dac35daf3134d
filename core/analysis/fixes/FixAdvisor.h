#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/plan/edits/Edit.h"

namespace halfwise {

/// Proposes the plan edits that should remove a finding, from the program and one pass's measurements. It runs nothing.
/// Where autocast chose the dtype that is too narrow, a module gets a wider one by leaving autocast.
class FixAdvisor
{
public:
    FixAdvisor(const ModuleTree& tree, const Resolution& resolution, const MeasuredPass& pass)
        : m_tree(tree), m_resolution(resolution), m_pass(pass)
    {
    }

    /// Returns edits that give a wider dtype to every module that carries a step's overflowing values. The step's own
    /// module alone would not do, since its result would overflow in the cast back.
    Edits forOverflow(std::size_t step) const;
    /// Returns edits that give a wider dtype to every module that carries a step's underflowing values.
    Edits forUnderflow(std::size_t step) const;
    /// Returns the edits with which PyTorch accepts a step that needed a repair.
    Edits forRepair(std::size_t step, const Repair& repair) const;
    /// Returns edits that give a wider dtype to the modules that compute the scores behind a step's choice.
    Edits forChoice(std::size_t step) const;
    /// Returns edits that keep a model input in a wider dtype, with the modules up to `step`, where rounding harms.
    Edits forInput(const InputCast& cast, std::optional<std::size_t> step) const;
    /// Returns edits that give a wider dtype to a step's module, without its children.
    Edits forOwnCode(std::size_t step) const;
    /// Returns edits that give a module's subtree more digits than `narrow`, which `step` loses most of.
    Edits forPrecisionLoss(std::size_t module, std::size_t step, DType narrow) const;

private:
    using IsOutOfRange = std::function<bool(const Statistics&)>;

    Edits movePathToWiderDType(std::size_t step, const IsOutOfRange& isOutOfRange) const;
    void moveToWiderDType(std::size_t module, DType narrow, Edits& edits) const;
    /// Takes a module's own code out of the plan's autocast, if that computes in `narrow` there.
    void leaveAutocast(std::size_t module, std::optional<DType> narrow, Edits& edits) const;

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    const MeasuredPass& m_pass;
};

} // namespace halfwise
