#pragma once

#include "core/analysis/ModuleStatistics.h"
#include "core/analysis/detectors/Detector.h"

namespace halfwise {

/// The totals of every module and every output over the passes of a run.
struct RunStatistics {
    ModuleStatistics ofModules;
    OutputStatistics ofOutputs;

    void add(const MeasuredPass& pass);
    std::vector<ModuleReport> modules() const { return ofModules.modules(); }
    std::vector<OutputReport> outputs() const { return ofOutputs.outputs(); }
};

/// Turns the measurements of a run into the modules, outputs and findings of its report. It follows errors through each
/// pass, so that the detectors report causes and not their consequences.
class Analysis
{
public:
    /// `weightOverflows` counts, for each of the tree's tensors, the values that the plan's cast made infinite.
    Analysis(const ModuleTree& tree, const Resolution& resolution, std::vector<std::uint64_t> weightOverflows);

    /// Analyses the pass over one batch. `harmless` holds the module calls that overflow and still give the right
    /// result. The two functions run further passes, and are called only if a symptom needs them.
    void add(const MeasuredPass& pass, const std::set<std::size_t>& harmless, const ErrorsWithin& errorsWithin,
             const ErrorsFromInput& errorsFromInput = {});
    /// Fills in a report's findings, repairs, modules and outputs. Call it once, after the last batch.
    void finish(RunReport& report);
    const RunStatistics& statistics() const { return m_statistics; }

private:
    RunContext runContext() { return {m_tree, m_resolution, m_weightOverflows, m_statistics.ofOutputs, m_log}; }
    void inspectSteps(PassContext& context);

    const ModuleTree& m_tree;
    const Resolution& m_resolution;
    std::vector<std::uint64_t> m_weightOverflows;
    RunStatistics m_statistics;
    FindingLog m_log;
    std::vector<PlanRepair> m_repairs;
    std::vector<std::unique_ptr<Detector>> m_detectors;
};

} // namespace halfwise
