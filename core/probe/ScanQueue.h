#pragma once

#include "core/probe/Provenance.h"

namespace halfwise::probe {

/// Hands each tensor's statistics to its reader, in the order of the calls. On a CPU that happens at once. On a GPU the
/// readers wait until `settle`, so that the program does not.
class ScanQueue
{
public:
    explicit ScanQueue(Host& host) : m_host(host) {}

    /// Returns true if `scan` would call the tensor's reader before it returns.
    bool isImmediate(const TensorRef& tensor) const { return m_waiting.empty() && m_host.isAtHand(tensor); }

    /// Scans a tensor, unless it has no values. `read` takes a `Scanned`, and must own all that it needs.
    template <class Reader>
    void scan(const TensorRef& tensor, Reader read)
    {
        if (tensor.count == 0)
            return;
        const std::optional<Statistics> values = m_host.scan(tensor);
        if (values && m_waiting.empty()) {
            read(Scanned{tensor, *values, nullptr});
            return;
        }
        const std::shared_ptr<const Statistics> known = values ? std::make_shared<Statistics>(*values) : nullptr;
        m_waiting.emplace_back([tensor, known, pin = m_host.pin(tensor), read = std::move(read)](Results& next) {
            read(Scanned{tensor, known ? *known : *next++, pin});
        });
        if (m_waiting.size() > kMostWaiting)
            settle();
    }

    /// Calls `action` after the readers of all scans so far.
    void then(std::function<void()> action)
    {
        if (m_waiting.empty())
            action();
        else
            m_waiting.emplace_back([action = std::move(action)](Results& /*next*/) { action(); });
    }

    /// Waits for the GPU, if any scan is queued, and calls the readers.
    void settle()
    {
        if (m_waiting.empty())
            return;
        const std::vector<Statistics> results = m_host.collect();
        auto next = results.begin();
        for (const auto& reader : std::exchange(m_waiting, {}))
            reader(next);
    }

private:
    /// A GPU is waited for in the middle of a step if this many scans are queued, which bounds their memory.
    static constexpr std::size_t kMostWaiting = 100'000;

    using Results = std::vector<Statistics>::const_iterator;

    Host& m_host;
    std::vector<std::function<void(Results&)>> m_waiting;
};

} // namespace halfwise::probe
