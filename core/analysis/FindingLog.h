#pragma once

#include "core/graph/Program.h"
#include "core/report/findings/Finding.h"

#include <limits>

namespace halfwise {

/// Collects the findings of one run, and merges those that have one cause, across batches and modules.
/// Adding a finding invalidates references to the entries.
class FindingLog
{
public:
    /// The sort key of a finding that belongs to no program step, which lists it after all others.
    static constexpr std::size_t kAfterAllSteps = std::numeric_limits<std::size_t>::max();

    struct Entry {
        Finding finding;
        std::size_t step = 0;      ///< The index of the program step by which the finding is sorted.
        double worst = 0;          ///< The largest magnitude or error seen for this finding, for its message.
        DType dtype = DType::Fp32; ///< The dtype in which the finding's largest magnitude or error was measured.
    };

    /// One sighting of a finding at a step of one pass.
    struct Sighting {
        FindingKind kind;
        Severity severity;
        const Step& step;
        std::size_t index; ///< The step's index in its program.
        std::uint64_t count;
        /// True to merge this into an earlier module's finding at the same source line, if there is one.
        bool mayJoin = false;
    };

    explicit FindingLog(const ModuleTree& tree) : m_tree(tree) {}

    /// Adds a sighting to the finding of its kind, module, operator and source line, and returns that finding's entry.
    Entry& record(const Sighting& sighting);
    /// Adds a finding as it is, without merging it with another.
    Entry& add(Finding finding, std::size_t step) { return m_entries.emplace_back(Entry{std::move(finding), step}); }
    /// Returns the first entry of a kind that `fits` accepts, or null. With no `fits`, any entry of the kind will do.
    Entry* find(FindingKind kind, const std::function<bool(const Entry&)>& fits = {});
    bool hasError() const;
    std::vector<Entry>& entries() { return m_entries; }
    /// Returns the findings in the order of execution, and leaves the log empty.
    std::vector<Finding> take();

private:
    const ModuleTree& m_tree;
    std::vector<Entry> m_entries;
};

} // namespace halfwise
