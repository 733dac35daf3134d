#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Sums up each module's ranges, counts and errors over the passes of a run.
class ModuleStatistics
{
public:
    ModuleStatistics(const ModuleTree& tree, const Resolution& resolution);

    void add(const MeasuredPass& pass);
    /// Returns the totals of every module so far, in tree order.
    std::vector<ModuleReport> modules() const;

private:
    std::vector<ModuleReport> m_modules;
    std::vector<std::map<DType, Statistics>> m_results; ///< Each module's results, by the dtype that they have.
    std::size_t m_modulesSeen = 0;
};

} // namespace halfwise
