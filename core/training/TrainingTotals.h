#pragma once

#include "core/plan/tree/ModuleTree.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

/// Sums up each module's gradients and updates over the steps of a training run.
class TrainingTotals
{
public:
    /// Adds a step whose gradients are finite, and were multiplied by `scale`.
    void add(const StepDetail& detail, double scale);
    const UpdateCounts& updatesOf(std::size_t module) const { return m_modules.at(module).sums.updates; }
    /// Returns the totals of each of the tree's modules.
    std::vector<ModuleTotals> modules(const ModuleTree& tree) const;

private:
    struct Entry {
        ModuleTraining sums;
        double largestGradient = 0; ///< Without the loss scale.
    };

    std::vector<Entry> m_modules;
};

} // namespace halfwise
