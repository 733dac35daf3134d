#pragma once

#include "core/engine/exec/Executor.h"
#include "core/engine/measure/Choices.h"
#include "core/engine/measure/ScanOnce.h"

namespace halfwise {

/// Scans every floating result of a pass, and diagnoses the steps that may have overflowed or underflowed by repeating
/// them in a wider dtype. On a CPU the statistics show at once which steps need that. On a GPU they arrive after the
/// pass, so it diagnoses the steps that it is told to expect, and is repeated if it missed any.
class Watcher : public StepObserver
{
public:
    enum class Diagnose { Never, WhereNeeded };

    /// What the diagnosis of one step has to find out.
    struct Need {
        bool operands = false; ///< True to check whether the step's operands were finite.
        bool wide = false;     ///< True to repeat the step in a wider dtype, to see what became inf or zero.
    };
    using Needs = std::map<std::size_t, Need>; ///< What to diagnose in a pass, by the index of the step.

    Watcher(const CompiledProgram& compiled, Scanner::Factory scanner, Diagnose diagnose, Needs expected = {});

    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    void passage(std::size_t step, const at::Tensor& before, const at::Tensor& after) override;
    void guard(std::size_t step, const at::Tensor& condition) override;

    /// Makes the watcher also record the pass's integer and boolean results in `choices`, which must outlive the pass.
    void recordChoicesIn(Choices& choices) { m_choices = &choices; }

    /// Waits for the device, and returns true if a guard has failed so far.
    bool hasFailedGuard() const;
    /// Waits for the device and returns the measurements of the pass. The watcher cannot be used afterwards.
    PassMeasurement finish();
    /// Returns the pass's measurements. If a step missed a diagnosis, first repeats the pass on `restart`'s executor.
    PassMeasurement complete(const std::function<Executor()>& restart);
    /// Returns, after the pass, the steps that needed a diagnosis, which another pass like this one should expect.
    const Needs& needs() const { return m_needs; }

private:
    struct Result {
        at::Tensor values; ///< The step's result tensor, kept only until the step is diagnosed.
        ScanOnce::Ticket ticket;
        bool mayChangeValues;
        bool mayFlush;
        bool isNarrow; ///< True if the tensor's dtype has a wider one in which the step can be repeated.
        std::optional<Scanner::Ticket> deviation;
    };

    /// One operation, or one cast at a module boundary, with its pending scans.
    struct Event {
        std::size_t step;
        std::vector<Result> results;
        std::vector<ScanOnce::Ticket> operands;
        Need met;
    };

    /// Returns the checks for overflow and underflow that an operation or cast needs, or nothing if it needs none.
    static std::optional<Need> needOf(const Event& event, const std::function<Statistics(const Result&)>& statistics);
    /// Returns the checks for overflow and underflow that an operation or cast needs, as known before the pass ends.
    Need needNow(const Event& event) const;
    Need expectedAt(std::size_t step) const;
    ScanOnce::Ticket scanResult(const Instruction& instruction, const Values& arguments, const at::Tensor& result);
    void compare(Event& event, const std::vector<at::Tensor>& narrow, const std::vector<at::Tensor>& wide);
    void record(Event event);

    const CompiledProgram& m_compiled;
    Scanner::Factory m_factory;
    ScanOnce m_scans;
    Diagnose m_diagnose;
    Needs m_expected;
    Needs m_needs;
    bool m_hasMissed = false;
    Choices* m_choices = nullptr;
    PassMeasurement m_steps;
    std::vector<bool> m_isWeight; ///< Tells for each slot whether it is a weight or a view of one.
    std::vector<Event> m_events;
    std::vector<std::pair<std::size_t, at::Tensor>> m_guards;
};

} // namespace halfwise
