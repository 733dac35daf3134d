#pragma once

// The engine's public face. It names nothing of LibTorch.

#include "core/base/Progress.h"
#include "core/graph/LiveModel.h"
#include "core/plan/Plan.h"
#include "core/report/HarmReport.h"
#include "core/report/RunReport.h"
#include "core/report/SearchReport.h"
#include "core/report/TrainingReport.h"
#include "core/report/options/RunOptions.h"

namespace halfwise {

/// Converted weights and reference passes that runs of one graph share, within a memory budget. The graph must outlive
/// the cache.
class RunCache;
std::shared_ptr<RunCache> makeRunCache();

/// Gives back to the driver what the cache, which may be null, and PyTorch's allocator keep on GPUs.
void releaseGpuMemory(RunCache* cache);

// Given the graph's `LiveModel`, a job has the model recorded under the plans that it runs.

/// Runs every batch under the plan, and measures it against the reference. Throws only `Error`.
RunReport runPlan(const Graph& graph, const Plan& plan, const RunOptions& options, const Progress& progress,
                  RunCache* cache = nullptr, const PreviewListener& listener = {}, LiveModel* live = nullptr);

/// Returns true if the graph lacks code that training needs, such as the model's own backward pass, so that only the
/// live model can be trained.
bool needsLiveTraining(const Graph& graph);

/// Trains a copy of the weights under the plan, beside the reference. The listener is called after each step.
void trainPlan(const Graph& graph, const Plan& plan, const TrainOptions& options, const Progress& progress,
               const StepListener& listener, LiveModel* live = nullptr);

/// Finds the plan that best meets the goal, and keeps what `start` pins. The listener receives each plan that is run.
/// A search within a budget keeps GPTQ's codes in `codesFolder`.
SearchReport searchPlan(const Graph& graph, const Plan& start, const SearchOptions& options, const Progress& progress,
                        const CandidateListener& listener, LiveModel* live = nullptr,
                        const std::filesystem::path& codesFolder = {});

/// Returns the plan with the digest of the graph's batches, and with the codes that GPTQ makes from those. Codes that
/// are in `codesFolder` already are reused, so that folder must be for this graph alone. Making others clears `cache`.
Plan calibratePlan(const Graph& graph, Plan plan, const std::filesystem::path& codesFolder, const RunSettings& settings,
                   const Progress& progress, RunCache* cache = nullptr, LiveModel* live = nullptr);

/// Estimates what each format would do to each linear layer, in the dtype that the plan gives it.
HarmReport compareFormats(const Graph& graph, const Plan& plan, const HarmOptions& options, const Progress& progress,
                          LiveModel* live = nullptr);

/// Runs the plan without taking statistics, to find its repairs, compare its outputs or write its program.
CheckReport checkPlan(const Graph& graph, const Plan& plan, const CheckOptions& options, const Progress& progress,
                      LiveModel* live = nullptr);

/// Assigns each untraced batch to the traced form of the graph whose branches it takes. Throws if a batch fits none.
void chooseForms(Graph& graph, const std::string& device, const Progress& progress);

/// Returns the device that a name such as "auto" stands for.
std::string resolveDevice(const std::string& name);

/// Returns the version of PyTorch and the devices, after running a self-test on each device.
EngineInfo describeEngine();

} // namespace halfwise
