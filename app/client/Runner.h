#pragma once

#include "app/client/EngineClient.h"
#include "app/client/Opening.h"

namespace halfwise {

/// Runs a model in the engine, and asks its source for what the capture lacks. All of that happens on the machine
/// where the model was opened. Calls block, one at a time.
class Runner
{
public:
    explicit Runner(EngineClient local = {}) : m_engine(std::move(local)) {}

    /// Opens a MODEL on the machine where the command starts an engine, or with no command on this one.
    OpenModel open(const CaptureRequest& named, const std::string& command, bool carriesPlan, const Progress& progress);
    /// The model's source once more, on the same machine.
    OpenModel captureAgain(const Model& model, bool train, const Progress& progress);
    /// One engine on another machine stays connected: the last one that was used.
    EngineClient& engineThrough(const std::string& command);
    EngineClient& engineFor(const Model& model) { return engineThrough(model.server ? model.server->command : ""); }
    /// With the traces that the plan needs, which are made if need be.
    Subject prepare(const Model& model, const Plan& plan, const Progress& progress);
    bool hasLoss(const Model& model, const Progress& progress);
    /// A job for the Python that has the model's source.
    Json askSource(const Model& model, const OrderedJson& job, const Progress& progress);

    /// A plan that was traced by itself for an earlier verification runs on that trace.
    RunReport run(const Model& model, const Plan& plan, const RunOptions& options, const Progress& progress,
                  const PreviewListener& listener = {});
    /// A run that is stopped or fails throws, after the listener has heard of every step that was made.
    void train(const Model& model, const Plan& plan, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);
    /// With `verifies`, a plan counts only if the live model agrees with its run, or passes on a trace of its own.
    SearchReport search(const Model& model, const Plan& start, const SearchOptions& options, bool verifies,
                        const Progress& progress, const CandidateListener& listener);
    CheckReport check(const Model& model, const Plan& plan, const CheckOptions& options, const Progress& progress);

    /// Compares an exact run with the live model under `halfwise.apply`. If they differ, that very plan is traced and
    /// compared again. Throws if the model has no source.
    Verification verify(const Model& model, const Plan& plan, std::string device, const Progress& progress);

    /// A run that is verified, as are the runs that try its fixes.
    RunReport runVerified(const Model& model, const ModuleTree& tree, const Plan& plan, const RunOptions& options,
                          const Progress& progress);

private:
    Verification verifyOnServer(const Model& model, const Plan& plan, const std::string& device,
                                const Progress& progress);

    EngineClient m_engine; ///< on this machine
    EngineClient m_remote;
};

} // namespace halfwise
