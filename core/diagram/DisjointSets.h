#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace halfwise {

/// Divides the numbers below a count into sets, each of which has its least member as its root.
class DisjointSets
{
public:
    explicit DisjointSets(std::size_t count) : m_parents(count) { std::iota(m_parents.begin(), m_parents.end(), 0); }

    std::size_t rootOf(std::size_t member)
    {
        while (m_parents[member] != member)
            member = (m_parents[member] = m_parents[m_parents[member]]);
        return member;
    }

    /// Unites the sets of two numbers. Returns false if they were one already.
    bool unite(std::size_t one, std::size_t other)
    {
        const auto [least, most] = std::minmax({rootOf(one), rootOf(other)});
        m_parents[most] = least;
        return least != most;
    }

private:
    std::vector<std::size_t> m_parents;
};

} // namespace halfwise
