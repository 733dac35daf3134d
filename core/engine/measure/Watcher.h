#pragma once

#include "core/engine/exec/Executor.h"
#include "core/engine/measure/Choices.h"
#include "core/engine/measure/ScanOnce.h"

namespace halfwise {

/// Scans every floating result of a pass, and takes a close look at those that may have overflowed or underflowed.
///
/// On a CPU the statistics are there at once, and say where to look. On a GPU they come after the pass, which looks
/// where it is told to expect a need, and is repeated if that missed any.
class Watcher : public StepObserver
{
public:
    enum class Looks { Never, WhereNeeded };

    /// What a close look has to find out.
    struct Need {
        bool operands = false; ///< whether they were finite
        bool wide = false;     ///< what a wider dtype holds where the results are infinite or zero
    };
    using Needs = std::map<std::size_t, Need>; ///< by step

    Watcher(const CompiledProgram& compiled, Scanner::Factory scanner, Looks looks, Needs expected = {});

    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    void passage(std::size_t step, const at::Tensor& before, const at::Tensor& after) override;
    void guard(std::size_t step, const at::Tensor& condition) override;

    /// Also keeps the pass's choices from now on. `choices` must outlive the pass.
    void recordChoicesIn(Choices& choices) { m_choices = &choices; }

    /// Waits for the device, and ends the watch.
    PassMeasurement finish();
    /// The same, with a second pass from `restart` if the statistics came too late for a close look.
    PassMeasurement complete(const std::function<Executor()>& restart);
    /// After the watch: what another pass like this one should expect.
    const Needs& needs() const { return m_needs; }

private:
    struct Result {
        at::Tensor values; ///< only until the look is taken
        ScanOnce::Ticket ticket;
        bool mayChangeValues;
        bool mayFlush;
        bool isNarrow; ///< a wider dtype could hold more
        std::optional<Scanner::Ticket> deviation;
    };

    /// An operation, or one cast at a boundary.
    struct Event {
        std::size_t step;
        std::vector<Result> results;
        std::vector<ScanOnce::Ticket> operands;
        Need met;
    };

    /// Absent if the event needs no close look.
    static std::optional<Need> needOf(const Event& event, const std::function<Statistics(const Result&)>& statistics);
    /// The same as far as it is known during the pass.
    Need needNow(const Event& event) const;
    Need expectedAt(std::size_t step) const;
    ScanOnce::Ticket scanResult(const Instruction& instruction, const Values& arguments, const at::Tensor& result);
    void compare(Event& event, const std::vector<at::Tensor>& narrow, const std::vector<at::Tensor>& wide);
    void record(Event event);

    const CompiledProgram& m_compiled;
    Scanner::Factory m_factory;
    ScanOnce m_scans;
    Looks m_looks;
    Needs m_expected;
    Needs m_needs;
    bool m_hasMissed = false;
    Choices* m_choices = nullptr;
    PassMeasurement m_steps;
    std::vector<bool> m_isWeight; ///< by slot: a weight, or a view of one
    std::vector<Event> m_events;
    std::vector<std::pair<std::size_t, at::Tensor>> m_guards;
};

} // namespace halfwise
