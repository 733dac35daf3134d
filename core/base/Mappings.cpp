#include "core/base/Mappings.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace halfwise {

/// Slots are reused and never freed, so that the signal handler can walk them without a lock.
struct MappingGuard::Slot {
    std::atomic<std::byte*> begin = nullptr;
    std::atomic<std::size_t> size = 0;
    std::atomic<bool> lostPages = false;
    Slot* next = nullptr;
};

namespace {

using Slot = MappingGuard::Slot;

std::atomic<Slot*> firstSlot = nullptr;
std::mutex claiming;
[[maybe_unused]] const int kSurvivesForks =
    ::pthread_atfork([] { claiming.lock(); }, [] { claiming.unlock(); }, [] { claiming.unlock(); });
struct sigaction earlierAction = {};
const auto kPageBytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

std::size_t offsetIn(const Slot& slot, const void* address)
{
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(slot.begin.load());
}

Slot* slotAround(const void* address)
{
    Slot* slot = firstSlot;
    while (slot && offsetIn(*slot, address) >= slot->size)
        slot = slot->next;
    return slot;
}

void onBusError(int signal, siginfo_t* cause, void* /*context*/)
{
    if (Slot* slot = cause->si_code == BUS_ADRERR ? slotAround(cause->si_addr) : nullptr) {
        const std::size_t from = offsetIn(*slot, cause->si_addr) / kPageBytes * kPageBytes;
        slot->lostPages = true;
        if (::mmap(slot->begin + from, slot->size - from, PROT_READ | PROT_WRITE,
                   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED)
            return;
    }
    ::sigaction(signal, &earlierAction, nullptr);
    ::raise(signal);
}

} // namespace

MappingGuard::MappingGuard(std::span<const std::byte> range)
{
    const std::lock_guard lock(claiming);
    // Test frameworks and libraries install handlers of their own, so ours is put back in front each time.
    struct sigaction action = {};
    if (::sigaction(SIGBUS, nullptr, &action) == 0 && action.sa_sigaction != onBusError) {
        action = {};
        action.sa_sigaction = onBusError;
        action.sa_flags = SA_SIGINFO;
        ::sigaction(SIGBUS, &action, &earlierAction);
    }

    m_slot = firstSlot;
    while (m_slot && m_slot->begin)
        m_slot = m_slot->next;
    if (!m_slot)
        firstSlot = m_slot = new Slot{.next = firstSlot};
    m_slot->lostPages = false;
    m_slot->begin = const_cast<std::byte*>(range.data());
    m_slot->size = range.size();
}

MappingGuard::~MappingGuard()
{
    m_slot->size = 0;
    m_slot->begin = nullptr;
}

bool MappingGuard::lostPages() const
{
    return m_slot->lostPages;
}

void releasePages(std::span<const std::byte> bytes)
{
    constexpr std::size_t kWorthACall = 1 << 16;
    const std::lock_guard lock(claiming);
    if (const Slot* slot = bytes.size() >= kWorthACall ? slotAround(bytes.data()) : nullptr) {
        const std::size_t lead = offsetIn(*slot, bytes.data()) % kPageBytes;
        ::madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), MADV_DONTNEED);
    }
}

} // namespace halfwise
