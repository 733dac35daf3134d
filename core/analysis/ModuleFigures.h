#pragma once

#include "core/analysis/MeasuredPass.h"
#include "core/report/RunReport.h"

namespace halfwise {

/// Sums up each module's ranges, counts and errors over the passes of a run.
class ModuleFigures
{
public:
    ModuleFigures(const ModuleTree& tree, const Resolution& resolution);

    void add(const MeasuredPass& pass);
    /// In the order of the tree.
    std::vector<ModuleReport> modules() const;

private:
    std::vector<ModuleReport> m_modules;
    std::vector<std::map<DType, Statistics>> m_results; ///< by module, and by the dtype that they were computed in
    std::size_t m_modulesSeen = 0;
};

} // namespace halfwise
