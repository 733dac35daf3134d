#pragma once

#include "core/watch/FaultMessages.h"

namespace halfwise {

/// Merges the faults of all ranks into their causes, and judges the steps that a loss scaler skips.
class FaultLog
{
public:
    /// The errors and warnings so far, in the order of their symptoms.
    struct Verdict {
        std::vector<Finding> findings;
        std::optional<RankFault> breakdown; ///< The fault that began it, whose finding is `findings[breakdownIndex]`.
        std::size_t breakdownIndex = 0;
    };

    void add(const RankFault& fault);
    /// Notes a step with a backward pass. Each rank may report it.
    void noteStep(std::size_t step, bool isSkipped, double scale);
    /// Takes a run with no update for a failure, however short it is.
    void requireUpdate() { m_needsUpdate = true; }
    /// Among ranks that fail alike, names the one that has written the snapshot.
    void preferRank(std::size_t rank) { m_preferredRank = rank; }

    std::size_t skippedSteps() const { return m_skipped; }
    /// Returns the step at which inf or NaN first did harm that spreads.
    std::optional<std::size_t> breakdownStep() const;
    Verdict verdict(const OptimizerSettings& optimizer, bool hasEnded) const;

private:
    /// Adds a finding for the latest skips in a row, if there are too many for a scaler that finds its scale.
    void judgeSkips(const OptimizerSettings& optimizer, bool hasEnded, Verdict& verdict) const;

    std::vector<RankFault> m_grave;
    std::optional<RankFault> m_mild;    ///< The latest fault of gradients that did not reach the weights.
    std::optional<RankFault> m_cleaned; ///< The first such fault in a step that was not skipped.
    std::size_t m_preferredRank = 0;
    std::optional<std::size_t> m_lastStep;
    std::size_t m_skipped = 0;
    std::size_t m_skipsInARow = 0;
    std::size_t m_firstSkipInARow = 0;
    double m_scale = 1;
    bool m_isScaleFalling = false;
    bool m_hasUpdated = false;
    bool m_needsUpdate = false;
};

} // namespace halfwise
