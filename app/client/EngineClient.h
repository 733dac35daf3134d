#pragma once

#include "app/client/HelperProcess.h"
#include "core/report/training/TrainingReport.h"

#include <memory>

namespace halfwise {

/// Starts halfwise-engine when it is first needed, and again after it has died. Calls block, one at a time.
class EngineClient
{
public:
    RunReport run(const Subject& subject, RunOptions options, const Progress& progress);
    void train(const Subject& subject, const TrainOptions& options, const Progress& progress,
               const StepListener& listener);
    SearchReport search(const Subject& subject, const SearchOptions& options, const Progress& progress,
                        const CandidateListener& listener);
    CheckReport check(const Subject& subject, const CheckOptions& options, const Progress& progress);
    /// Such as "cuda:0" for "auto". Throws if there is no such device.
    std::string resolveDevice(const std::string& device, const Progress& progress);
    EngineInfo describe(const Progress& progress);

private:
    Json ask(const OrderedJson& request, const Progress& progress, const HelperProcess::PartListener& onPart = {});

    std::unique_ptr<HelperProcess> m_engine;
};

} // namespace halfwise
