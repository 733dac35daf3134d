#pragma once

// A job is a function for one thing that a user asks for, which the command line and the window share. It blocks,
// reports through a Progress, prints nothing, and throws an Error if it fails or is cancelled.

#include "app/jobs/engines/Engine.h"
#include "core/plan/CheckedPlan.h"

namespace halfwise {

/// The open model and the plan that a job works on.
struct JobInput {
    Model model;
    std::shared_ptr<const ModuleTree> tree;
    Plan plan;
    /// The repairs to the calls that PyTorch would refuse under the plan, if a run has already found them.
    std::optional<std::vector<PlanRepair>> repairs;

    /// Returns the plan with its known repairs, from a run or from its file, without running anything.
    PlanToWrite planToWrite() const { return repairs ? PlanToWrite(CheckedPlan(plan, *repairs)) : plan; }
    /// Returns the engine for the model. Throws if the model's file has been replaced since it was opened, because the
    /// engine opens the file by name and would run another model than `tree` shows.
    Engine& engineIn(Engines& engines) const;
};

/// The plan and the run settings under which a job's result was computed.
struct Provenance {
    Plan plan;
    RunSettings settings;
    std::string device;          ///< The device that `settings.device` stood for, such as "cuda:0" for "auto".
    bool coversTraining = false; ///< True if the result also depends on the plan's loss scale and master weights.

    /// Returns true if a job's result, computed under `plan`, would be the same under `other`.
    bool matches(const Plan& other) const { return coversTraining ? plan.trainsLike(other) : plan.runsLike(other); }
    /// Returns true if a job's result, computed under `settings`, would be the same under `other`.
    bool matches(RunSettings other) const
    {
        if (other.device == device)
            other.device = settings.device;
        return other == settings;
    }
    /// Returns true if the result still holds for this plan and these settings, and false if it is stale.
    bool isCurrent(const Plan& currentPlan, const RunSettings& currentSettings) const
    {
        return matches(currentPlan) && matches(currentSettings);
    }
};

/// A job's report, with the plan and the settings that made it.
template <class Report>
struct JobResult {
    Provenance provenance;
    Report report;
};

} // namespace halfwise
