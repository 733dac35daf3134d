#pragma once

#include "app/client/Capture.h"
#include "app/client/EngineClient.h"
#include "core/plan/ModuleTree.h"

namespace halfwise {

/// Runs a model in the engine, and asks its source for what the capture lacks. Calls block, one at a time.
class Runner
{
public:
    /// A plan that was traced by itself for an earlier verification runs on that trace.
    RunReport run(const Model& model, const Plan& plan, const RunOptions& options, const Progress& progress);
    /// A run that is stopped or fails throws, after the listener has heard of every step that was made.
    void train(const Model& model, const Plan& plan, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);
    /// With `verifies`, a plan counts only if the live model agrees with its run, or passes on a trace of its own.
    SearchReport search(const Model& model, const Plan& start, const SearchOptions& options, bool verifies,
                        const Progress& progress, const CandidateListener& listener);
    CheckReport check(const Model& model, const Plan& plan, const CheckOptions& options, const Progress& progress);

    /// Such as "cuda:0" for "auto". Throws if there is no such device.
    std::string resolveDevice(const std::string& device, const Progress& progress)
    {
        return m_engine.resolveDevice(device, progress);
    }

    /// Compares an exact run with the live model under `halfwise.apply`. If they differ, that very plan is traced and
    /// compared again. Throws if the model has no source.
    Verification verify(const Model& model, const Plan& plan, std::string device, const Progress& progress);

    /// A run that is verified, as are the runs that try its fixes.
    RunReport runVerified(const Model& model, const ModuleTree& tree, const Plan& plan, const RunOptions& options,
                          const Progress& progress);

private:
    EngineClient m_engine;
};

} // namespace halfwise
