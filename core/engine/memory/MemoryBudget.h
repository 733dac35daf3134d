#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace halfwise {

/// Counts the bytes that the engine caches, against a limit. The values of a pass under way are not counted.
class MemoryBudget
{
public:
    /// Charges bytes to a budget for its own lifetime, whether they fit or not. The budget must outlive the share.
    class Share
    {
    public:
        explicit Share(MemoryBudget& budget, std::uint64_t bytes = 0) : m_budget(budget) { resize(bytes); }
        Share(Share&& other) noexcept : m_budget(other.m_budget), m_bytes(std::exchange(other.m_bytes, 0)) {}
        ~Share() { resize(0); }

        std::uint64_t bytes() const { return m_bytes; }
        void resize(std::uint64_t bytes) { m_budget.m_taken += bytes - std::exchange(m_bytes, bytes); }

    private:
        MemoryBudget& m_budget;
        std::uint64_t m_bytes = 0;
    };

    explicit MemoryBudget(std::uint64_t limit) : m_limit(limit) {}
    MemoryBudget(const MemoryBudget&) = delete;
    MemoryBudget& operator=(const MemoryBudget&) = delete;

    /// Returns the limit in HALFWISE_MEMORY, or else a part of `deviceMemory`, or of this machine's memory if that is
    /// 0.
    static std::uint64_t usualLimit(std::uint64_t deviceMemory);

    std::uint64_t limit() const { return m_limit; }
    std::uint64_t taken() const { return m_taken; }
    /// Returns how many bytes must be freed before `bytes` more fit within the limit.
    std::uint64_t shortfallFor(std::uint64_t bytes) const
    {
        return bytes == 0 ? 0 : std::max(m_taken + bytes, m_limit) - m_limit;
    }

private:
    std::uint64_t m_limit;
    std::uint64_t m_taken = 0;
};

} // namespace halfwise
