#pragma once

#include "core/report/TrainingReport.h"

#include <memory>

namespace halfwise {

/// The steps of a run of any length, in bounded memory. The latest steps, or those up to a breakdown, are kept as they
/// are. Of older ones it keeps the extremes of the curves, and merges the details of ever longer stretches.
class StepHistory
{
public:
    static constexpr std::size_t kMostSummaries = 4096;
    static constexpr std::size_t kMostRows = 1024;
    /// The most modules in all rows together, unless that leaves fewer than `kFewestRows`.
    static constexpr std::size_t kMostCells = 16384;
    static constexpr std::size_t kFewestRows = 64;

    using Rows = std::vector<std::shared_ptr<const DetailRow>>;

    /// Adds a step's summary, or replaces the one that it has.
    void put(const StepSummary& summary);
    /// Merges a detail into the row that covers its step, or else into a new one.
    void add(std::size_t step, StepDetail detail);
    /// From now on, keeps the steps up to this one as they are, in place of the latest.
    void keepStepsUpTo(std::size_t step) { m_kept = step; }

    const std::vector<StepSummary>& summaries() const { return m_summaries; }
    /// Returns the rows in the order of their steps. Later additions leave a copy of this list as it is.
    const Rows& rows() const { return m_rows; }

private:
    void thinSummaries();
    void thinRows(std::size_t limit);

    std::vector<StepSummary> m_summaries;
    Rows m_rows;
    std::optional<std::size_t> m_kept;
    std::size_t m_summaryWidth = 8; ///< The number of old steps of which only the extremes are kept.
    std::size_t m_rowWidth = 2;     ///< The number of old steps in a row.
};

} // namespace halfwise
