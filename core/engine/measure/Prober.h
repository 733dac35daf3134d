#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Executor.h"
#include "core/report/SearchReport.h"
#include "core/search/Probe.h"

namespace halfwise {

/// Runs a batch in the reference, and learns for every value how far rounding it would move the outputs.
///
/// The distance from the reference has no gradient at the reference. But the gradient g of a random projection of an
/// output gives the same: over projections and over the signs of the roundings d, |g * d|² averages that distance
/// squared. Every boundary gets an alias of its own, so a value's gradient is known apart for each way that it takes.
class Prober : private StepObserver
{
public:
    Prober(Executor executor, const Scanner::Factory& scanner, const SearchGoal& goal, const Progress& progress);

    /// Once. Without gradients there are only ranges and rounding errors. With them, it throws where PyTorch refuses.
    Probe measure(bool withGradients, std::uint64_t seed);
    std::size_t passes() const { return m_passes; }

private:
    Values operation(std::size_t step, Invocation& invocation, const Values& arguments) override;
    Values runWithGradients(const Instruction& instruction, Invocation& invocation, const Values& arguments) const;
    /// Keeps what autograd saves out of reach of the model's writes, which inference allows and training does not.
    Values runApart(const Instruction& instruction, Invocation& invocation, const Values& arguments) const;
    bool writesToAny(const std::vector<std::size_t>& slots) const;
    void watchResults(std::size_t step);
    /// `source` is a slot that is known to hold the same values.
    void watch(std::size_t slot, bool mayRound, std::optional<std::size_t> source = {});
    at::Tensor roundingOf(const at::Tensor& values) const;
    at::Tensor onGradient(std::size_t slot, const at::Tensor& gradient);
    void markWaysToDecisions();
    void project(std::uint64_t seed);

    Executor m_executor;
    const Scanner::Factory& m_scanner;
    const SearchGoal& m_goal;
    const Progress& m_progress;
    bool m_withGradients = false;
    Probe m_probe;
    std::vector<at::Tensor> m_roundings; ///< by slot; for a weight the weight itself, which saves a copy of the model
    std::size_t m_passes = 0;
    std::size_t m_output = 0; ///< the place in an Effect that the backward pass under way adds to
    double m_share = 1;
    at::Tensor m_lastWeight; ///< whose gradient can go once the next has come
};

} // namespace halfwise
