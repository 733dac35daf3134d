#pragma once

#include "core/graph/Program.h"

#include <set>

namespace halfwise {

/// Other data may reach larger values, so a value within this factor of a dtype's limit counts as too large.
constexpr double kLeastHeadroom = 2;

/// One connected stretch of out-of-range values in a program.
struct Carriers {
    std::set<std::size_t> steps; ///< The program steps that make, use or hand on the values.
    std::vector<bool> slots;     ///< Tells for each slot whether it holds them.
};

/// Returns what carries the out-of-range values that reach or leave the steps `starts`, in both directions.
/// `makesOutOfRange` tells whether the results of an operator call are out of range. A boundary hands them on.
Carriers carriersOf(const Program& program, std::vector<std::size_t> starts,
                    const std::function<bool(std::size_t step)>& makesOutOfRange);

} // namespace halfwise
