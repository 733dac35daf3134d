#pragma once

#include "core/search/ErrorModel.h"

namespace halfwise {

/// Decides which units of a search stay in fp32, from an error model's estimates and without running anything. Make a
/// new chooser whenever the error model changes.
class Chooser
{
public:
    /// The cost of a plan: its bytes, and then its number of fp32 operations and casts. Less is better.
    using Cost = std::pair<std::uint64_t, std::int64_t>;

    explicit Chooser(const ErrorModel& model);

    /// Returns the assignment that keeps in fp32 only the units which cannot be in the target dtype.
    const Assignment& smallest() const { return m_smallest; }
    /// Returns the cheapest assignment found whose estimated error is at most `error`, or at most that with every
    /// unpinned unit in fp32.
    Assignment within(double error) const;
    /// Returns the assignment of least estimated error found within `bytes`, or `smallest()` if nothing fits.
    Assignment ofSize(std::uint64_t bytes) const;
    Cost costOf(const Assignment& assignment) const;
    /// Returns, for each unit that is in fp32 without having to be, a clause on why it is not in the target dtype.
    std::vector<std::string> reasonsFor(const Assignment& assignment, DType target) const;

private:
    class Tally;
    using Move = std::vector<std::size_t>; ///< Units that move to the target dtype together.

    bool isFree(std::size_t unit) const;
    Effect limitFor(double error) const;
    /// Starts from all fp32, and moves units with weights to the target dtype as far as the error limit allows.
    Tally shedBytes(const Effect& limit) const;
    /// Moves units without weights to the target dtype, as far as that saves work and the error limit allows.
    Assignment shedWork(Tally tally, const Effect& limit) const;

    const ErrorModel& m_model;
    const Units& m_units;
    std::vector<Effect> m_effects;                   ///< The squared output error that each `ErrorModel::Term` adds.
    std::vector<std::vector<std::size_t>> m_termsOf; ///< For each unit, the indices of its `ErrorModel::Term`s.
    Assignment m_smallest;
    Effect m_floor{}; ///< The outputs' estimated squared error with every unpinned unit in fp32.
    /// The units with weights by rising error per saved byte: one order for each output, and one for their sum.
    std::vector<std::vector<std::size_t>> m_rankings;
    std::vector<Move> m_moves; ///< The groups of units without weights that may go to the target dtype together.
};

} // namespace halfwise
