#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Sums each operation's figures over the batches of a run, whose programs may differ. The graph must outlive the log.
class OperationLog
{
public:
    void add(const ModuleTree& tree, const MeasuredPass& pass);
    const std::vector<OperationReport>& operations() const { return m_operations; }

private:
    /// Identifies an operation by its module, operator and source line.
    using Place = std::tuple<std::size_t, std::string_view, std::string_view>;

    std::vector<OperationReport> m_operations;
    /// For each module, operator and source line, the indices in `m_operations` of its calls, in the order of a pass.
    std::map<Place, std::vector<std::size_t>> m_calls;
};

} // namespace halfwise
