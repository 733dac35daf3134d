#pragma once

#include "app/jobs/Engine.h"

namespace halfwise {

/// An `Engine` that runs halfwise-engine and Python as child processes on this machine.
class LocalEngine : public Engine
{
public:
    std::string host() const override { return {}; }
    OpenModel open(const CaptureRequest& named, bool carriesPlan, const Progress& progress) override;
    OpenModel openCaptured(const Model& captured, const Progress& progress) override;
    std::vector<std::string> supplementsFor(const Model& model, const Plan& plan, const Progress& progress) override;
    bool hasLoss(const Model& model, const Progress& progress) override;
    Verification verify(const Model& model, const Plan& plan, const RunSettings& settings,
                        const Progress& progress) override;
    Json askPython(const OrderedJson& request, const Progress& progress) override;

private:
    std::unique_ptr<ChildProcess> start(const Progress& progress) override;
};

} // namespace halfwise
