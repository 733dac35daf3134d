#pragma once

#include <cstddef>
#include <span>

namespace halfwise {

/// Reading a mapped page that another program has cut off its file raises SIGBUS. While a guard lives, such pages of
/// its range read as zeros, and the guard remembers it.
class MappingGuard
{
public:
    explicit MappingGuard(std::span<const std::byte> range);
    ~MappingGuard();
    MappingGuard(const MappingGuard&) = delete;
    MappingGuard& operator=(const MappingGuard&) = delete;

    bool lostPages() const;

    struct Slot;

private:
    Slot* m_slot;
};

/// If the bytes lie in a guarded mapping, their pages stop counting as this program's. They are read again on demand,
/// so nothing may have been written to them.
void releasePages(std::span<const std::byte> bytes);

} // namespace halfwise
