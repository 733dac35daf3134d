#pragma once

#include <cstddef>
#include <span>

namespace halfwise {

/// Protects a mapped range from SIGBUS, which is raised when another program has truncated the file. While the guard
/// lives, the missing pages read as zeros, and `lostPages` reports that this happened.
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

/// Drops the pages of these bytes from the process's resident memory, if they lie in a guarded mapping. The pages are
/// read from the file again on demand, so they must not have been written to.
void releasePages(std::span<const std::byte> bytes);

} // namespace halfwise
