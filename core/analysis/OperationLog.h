#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Sums each operation's figures over the batches, whose programs may differ. It points into their graph.
class OperationLog
{
public:
    void add(const ModuleTree& tree, const MeasuredPass& pass);
    const std::vector<OperationReport>& operations() const { return m_operations; }

private:
    /// A module, an operator and a source line.
    using Place = std::tuple<std::size_t, std::string_view, std::string_view>;

    std::vector<OperationReport> m_operations;
    std::map<Place, std::vector<std::size_t>> m_calls; ///< the first, the second and so on within a pass
};

} // namespace halfwise
