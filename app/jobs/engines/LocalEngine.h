#pragma once

#include "app/jobs/engines/Engine.h"
#include "core/graph/LiveModel.h"

namespace halfwise {

/// An `Engine` that runs halfwise-engine and Python as child processes on this machine.
class LocalEngine : public Engine
{
public:
    std::string host() const override { return {}; }
    OpenModel open(const CaptureRequest& named, bool carriesPlan, const Progress& progress) override;
    OpenModel openCaptured(const Model& captured, const Progress& progress) override;
    void warmUp(const Model& model, const Progress& progress) override;
    bool hasLoss(const Model& model, const Progress& progress) override;
    Json askPython(const OrderedJson& request, const Progress& progress) override;
    Json askLiveModel(const Model& model, const OrderedJson& job, const Progress& progress,
                      const PartListener& onPart) override;

private:
    std::unique_ptr<ChildProcess> start(const Progress& progress) override;
    Json askAbout(const Model& model, OrderedJson request, const Progress& progress,
                  const PartListener& onPart) override;
};

/// Returns the supplement with a recording of a model on this machine, from the cache or else from its Python.
Supplement recordModel(const Model& model, const RecordingRequest& request, const Progress& progress);

} // namespace halfwise
