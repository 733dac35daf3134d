#include "core/graph/Alignment.h"

#include <map>
#include <span>

namespace halfwise {
namespace {

using Operations = std::span<const Operation* const>;

/// The table of longest common subsequences of two lists' tails, at one bit a cell and 64 cells a step, so that a loop
/// of thousands of operations costs little. A column's bits run from the end of `from` to its start.
class CommonTails
{
public:
    CommonTails(Operations from, Operations to, Likeness likeness)
        : m_rows(from.size()), m_words((m_rows + kBits - 1) / kBits), m_table((to.size() + 1) * m_words, ~Word{0})
    {
        const auto symbolOf = [&](const Operation* operation) {
            return std::pair<std::string_view, std::string_view>(
                operation->target, likeness == Likeness::Operator ? std::string_view() : operation->source);
        };
        std::map<decltype(symbolOf(nullptr)), std::vector<Word>> places;
        for (std::size_t bit = 0; bit < m_rows; ++bit)
            places.try_emplace(symbolOf(from[m_rows - 1 - bit]), m_words).first->second[bit / kBits] |= Word{1}
                                                                                                        << bit % kBits;

        for (std::size_t column = to.size(); column-- > 0;) {
            const auto found = places.find(symbolOf(to[column]));
            bool carry = false;
            for (std::size_t word = 0; word < m_words; ++word) {
                const Word before = m_table[(column + 1) * m_words + word];
                const Word matches = found == places.end() ? 0 : found->second[word];
                const Word sum = before + (before & matches) + (carry ? 1 : 0);
                carry = carry ? sum <= before : sum < before;
                m_table[column * m_words + word] = sum | (before & ~matches);
            }
        }
    }

    /// Whether the tails from these places on have as much in common without the operation at `row`.
    bool canSpare(std::size_t row, std::size_t column) const
    {
        const std::size_t bit = m_rows - 1 - row;
        return (m_table[column * m_words + bit / kBits] >> bit % kBits & 1U) != 0;
    }

private:
    using Word = std::uint64_t;
    static constexpr std::size_t kBits = 64;

    std::size_t m_rows;
    std::size_t m_words;
    std::vector<Word> m_table;
};

} // namespace

Counterparts alignOperations(const std::vector<const Operation*>& from, const std::vector<const Operation*>& to,
                             Likeness likeness)
{
    const auto same = [&](std::size_t i, std::size_t j) {
        return from[i]->target == to[j]->target && (likeness == Likeness::Operator || from[i]->source == to[j]->source);
    };
    Counterparts counterparts(from.size());

    // The common start and end are usually everything, and need no table.
    std::size_t start = 0;
    std::size_t fromEnd = from.size();
    std::size_t toEnd = to.size();
    for (; start < fromEnd && start < toEnd && same(start, start); ++start)
        counterparts[start] = start;
    while (start < fromEnd && start < toEnd && same(fromEnd - 1, toEnd - 1))
        counterparts[--fromEnd] = --toEnd;

    const CommonTails tails(Operations(from).subspan(start, fromEnd - start),
                            Operations(to).subspan(start, toEnd - start), likeness);
    for (std::size_t i = start, j = start; i < fromEnd && j < toEnd;) {
        if (same(i, j))
            counterparts[i++] = j++;
        else if (tails.canSpare(i - start, j - start))
            ++i;
        else
            ++j;
    }
    return counterparts;
}

} // namespace halfwise
