#pragma once

#include "app/process/ChildProcess.h"
#include "app/sources/Opening.h"
#include "core/report/HarmReport.h"
#include "core/report/SearchReport.h"
#include "core/report/TrainingReport.h"
#include "core/report/options/SearchOptions.h"

#include <memory>

namespace halfwise {

/// A machine that opens and runs models, with halfwise-engine and Python. LocalEngine and RemoteEngine implement it.
/// The engine's process starts when it is first needed, and again after it has died. Calls block, one at a time.
class Engine
{
public:
    Engine() = default;
    virtual ~Engine() = default;
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;

    /// Returns the host name of a remote engine that has answered, and otherwise an empty text.
    virtual std::string host() const = 0;
    /// Opens the named model for this engine to run. If `carriesPlan`, also reads the plan it was exported with.
    virtual OpenModel open(const CaptureRequest& named, bool carriesPlan, const Progress& progress) = 0;
    /// Opens a model that was already captured on the user's machine, reusing the capture if this engine can read it.
    virtual OpenModel openCaptured(const Model& captured, const Progress& progress) = 0;
    /// Starts, without waiting, what the model's first run and its next capture would otherwise wait for.
    virtual void warmUp(const Model& model, const Progress& progress) = 0;
    virtual bool hasLoss(const Model& model, const Progress& progress) = 0;
    /// Sends a request to the Python on the engine's machine, and returns its result.
    virtual Json askPython(const OrderedJson& request, const Progress& progress) = 0;
    /// Sends a request to the Python that holds the live model, which stays loaded, and returns its result.
    virtual Json askLiveModel(const Model& model, const OrderedJson& job, const Progress& progress,
                              const PartListener& onPart) = 0;

    RunReport run(const Model& model, const Plan& plan, RunOptions options, const Progress& progress,
                  const PreviewListener& listener = {});
    /// Trains the model and calls the listener after each step. Throws if the training is stopped or fails. Returns
    /// false, with no step made, if only the live model can be trained.
    bool train(const Model& model, const Plan& plan, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);
    SearchReport search(const Model& model, const Plan& start, const SearchOptions& options, const Progress& progress,
                        const CandidateListener& listener);
    CheckReport check(const Model& model, const Plan& plan, const CheckOptions& options, const Progress& progress);
    /// Returns the plan with the codes that GPTQ makes from this model's batches, which lie on the engine's machine.
    Plan calibrate(const Model& model, const Plan& plan, const RunSettings& settings, const Progress& progress);
    HarmReport compareFormats(const Model& model, const Plan& plan, const HarmOptions& options,
                              const Progress& progress);
    /// Copies a record on the engine's machine to `destination`, unless its `recordStamp` is still `stamp`. Returns
    /// the present stamp.
    std::string fetchRecord(const std::string& path, const std::string& stamp, const std::string& watcher,
                            const std::filesystem::path& destination, const Progress& progress);
    /// Returns the device that a name stands for, such as "cuda:0" for "auto". Throws if there is no such device.
    std::string resolveDevice(const std::string& device, const Progress& progress);
    EngineInfo describe(const Progress& progress);

protected:
    virtual std::unique_ptr<ChildProcess> start(const Progress& progress) = 0;
    /// Sends a request to halfwise-engine and returns its result. docs/formats.md lists the requests.
    virtual Json ask(const OrderedJson& request, const Progress& progress, const PartListener& onPart);
    /// Sends a request about a model, and has that model recorded whenever the engine needs it.
    virtual Json askAbout(const Model& model, OrderedJson request, const Progress& progress,
                          const PartListener& onPart) = 0;
    /// Returns the engine's process, and starts it unless it is running.
    ChildProcess& process(const Progress& progress);
    /// Has the engine give back the GPU memory that it has kept, since Python is about to need the card.
    virtual void releaseGpus(const Progress& progress);

private:
    std::unique_ptr<ChildProcess> m_process;
    bool m_mayHoldGpuMemory = false; ///< True if the engine has had a request since `releaseGpus`.
};

/// The engines that a command or a window uses: the local one, and the remote one that was used last, which stays
/// connected. Use them from one thread at a time.
class Engines
{
public:
    /// Has each model that a server opens come with its `Server::trace`, for a caller that draws the data flow.
    void fetchTraces() { m_fetchesTraces = true; }
    /// Returns the engine that a shell command starts, or the local engine for an empty command.
    Engine& at(const std::string& command);
    /// Returns the engine that opened the model.
    Engine& of(const Model& model) { return at(model.engineCommand()); }

private:
    std::unique_ptr<Engine> m_local;
    std::unique_ptr<Engine> m_remote;
    std::string m_remoteCommand;
    bool m_fetchesTraces = false;
};

} // namespace halfwise
