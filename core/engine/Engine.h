#pragma once

// The engine's public face. It names nothing of LibTorch.

#include "core/base/Progress.h"
#include "core/graph/Graph.h"
#include "core/plan/Plan.h"
#include "core/report/RunOptions.h"
#include "core/report/RunReport.h"
#include "core/report/SearchReport.h"
#include "core/report/TrainingReport.h"

namespace halfwise {

/// What the runs of one graph keep for each other, within a memory budget. The graph must outlive it.
class RunCache;
std::shared_ptr<RunCache> makeRunCache();

/// Runs every batch under the plan, measured against the reference. Every failure is an Error.
RunReport runPlan(const Graph& graph, const Plan& plan, const RunOptions& options, const Progress& progress,
                  RunCache* cache = nullptr, const PreviewListener& listener = {});

/// Trains a copy of the weights under the plan, beside the reference. The listener hears of each step as it ends.
void trainPlan(const Graph& graph, const Plan& plan, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);

/// Finds the plan that serves the goal best, leaving what `start` pins. The listener hears of each plan that is run.
SearchReport searchPlan(const Graph& graph, const Plan& start, const SearchOptions& options, const Progress& progress,
                        const CandidateListener& listener);

/// Runs the plan without measuring anything, for its repairs and for whatever else the options ask.
CheckReport checkPlan(const Graph& graph, const Plan& plan, const CheckOptions& options, const Progress& progress);

/// Gives each batch that was never traced the form whose branches it takes. Throws if it fits none.
void chooseForms(Graph& graph, const std::string& device, const Progress& progress);

/// The device that a name such as "auto" stands for.
std::string resolveDevice(const std::string& name);

/// Versions and devices, each device after a self-test.
EngineInfo describeEngine();

} // namespace halfwise
