#pragma once

#include "core/engine/Executor.h"
#include "core/engine/Scanner.h"

#include <set>

namespace halfwise {

/// Scans every floating result of a pass, and takes a close look at those that may have overflowed or underflowed.
///
/// On a CPU the statistics are there at once, and so is the close look. On a GPU they come after the pass, which is
/// then repeated with the steps to look at as `flagged`.
class Watcher : public StepObserver
{
public:
    enum class Looks { Never, WhereNeeded };

    Watcher(const CompiledProgram& compiled, Scanner::Factory scanner, Looks looks, std::set<std::size_t> flagged = {});

    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    void passage(std::size_t step, const at::Tensor& before, const at::Tensor& after) override;
    void guard(std::size_t step, const at::Tensor& condition) override;

    /// Waits for the device, and ends the watch.
    PassMeasurement finish();
    /// The same, with a second pass from `restart` if the statistics came too late for the close looks.
    PassMeasurement complete(const std::function<Executor()>& restart);

private:
    struct Scan {
        std::size_t step;
        Scanner::Ticket ticket;
        bool mayChangeValues;
        bool mayFlush;
    };

    /// True if the result needs a close look now.
    bool watch(std::size_t step, const at::Tensor& result, bool mayChangeValues, bool mayFlush);
    void lookClosely(std::size_t step, const std::vector<at::Tensor>& operands, const std::vector<at::Tensor>& narrow,
                     const std::vector<at::Tensor>& wide);

    const CompiledProgram& m_compiled;
    Scanner::Factory m_factory;
    ScanOnce m_scanner;
    Looks m_looks;
    std::set<std::size_t> m_flagged;
    std::set<std::size_t> m_missed;
    PassMeasurement m_steps;
    std::vector<bool> m_isWeight; ///< by slot: a weight, or a view of one
    std::vector<Scan> m_scans;
    std::vector<std::pair<std::size_t, at::Tensor>> m_guards;
};

} // namespace halfwise
