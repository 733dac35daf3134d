#pragma once

#include "core/engine/measure/Watcher.h"
#include "core/engine/memory/RunCache.h"

namespace halfwise {

/// The reference of one batch, from boundary to boundary: a pass under way, or the record of an earlier one.
class ReferencePass
{
public:
    /// `record` may be null.
    ReferencePass(Executor executor, const Scanner::Factory& scanner, std::unique_ptr<BoundaryRecord> record);
    explicit ReferencePass(std::shared_ptr<ReferenceResult> recorded) : m_result(std::move(recorded)) {}

    bool isLive() const { return m_live != nullptr; }
    const Program& program() const { return m_result->program; }
    /// Goes on through that boundary, and returns what it hands over. Absent if the pass is already beyond it.
    std::optional<Executor::Passed> cross(std::optional<std::size_t> step);
    std::shared_ptr<ReferenceResult> finish();

private:
    struct Live {
        Executor executor;
        Watcher watcher;
    };

    void runUntil(std::size_t end);

    std::shared_ptr<ReferenceResult> m_result;
    std::unique_ptr<Live> m_live;
    std::size_t m_position = 0;
};

} // namespace halfwise
