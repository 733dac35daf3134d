#pragma once

#include "core/search/ErrorModel.h"

namespace halfwise {

/// Chooses by the estimates alone, with no pass. It holds for the model as that is when it is made.
class Chooser
{
public:
    /// Bytes, and then wide operations and casts. Less is better.
    using Cost = std::pair<std::uint64_t, std::int64_t>;

    explicit Chooser(const ErrorModel& model);

    /// Only what has to be wide.
    const Choice& smallest() const { return m_smallest; }
    /// The cheapest whose estimate is at most `error`, or no worse than that of the pins alone.
    Choice within(double error) const;
    /// The least estimate within a size, or `smallest` if nothing fits.
    Choice ofSize(std::uint64_t bytes) const;
    Cost costOf(const Choice& choice) const;
    /// For each unit that is wide by choice, what speaks against making it narrow.
    std::vector<std::string> reasonsFor(const Choice& choice, DType target) const;

private:
    class Tally;
    using Move = std::vector<std::size_t>; ///< units that go narrow together

    bool isFree(std::size_t unit) const;
    Effect limitFor(double error) const;
    /// Narrows units with weights while all others are wide, which costs no bytes and spares the most error.
    Tally shedBytes(const Effect& limit) const;
    /// Then narrows those others, as far as that spares work and the limit allows.
    Choice shedWork(Tally tally, const Effect& limit) const;

    const ErrorModel& m_model;
    const Units& m_units;
    std::vector<Effect> m_effects;                   ///< by term
    std::vector<std::vector<std::size_t>> m_termsOf; ///< by unit
    Choice m_smallest;
    Effect m_floor{};                                 ///< with all wide that is not pinned
    std::vector<std::vector<std::size_t>> m_rankings; ///< of the units with weights: the least error per byte first
    std::vector<Move> m_moves;                        ///< of the units without
};

} // namespace halfwise
