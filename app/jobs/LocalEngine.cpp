#include "app/jobs/LocalEngine.h"

#include "app/process/Installation.h"
#include "app/process/PythonProcess.h"
#include "app/sources/CaptureCache.h"
#include "app/sources/ScratchFile.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"

namespace halfwise {
namespace {

namespace fs = std::filesystem;

fs::path wholePlanTraces(const Model& model, const Plan& plan)
{
    return supplementPath(model, "plan " + dumpJson(plan.rulesAndAutocast().toJson()));
}

OrderedJson jobOn(const Model& model, std::string_view type, const Plan& plan, const fs::path& output)
{
    OrderedJson job = model.source->pythonRequest(type, output);
    job["capture"] = model.file.string();
    job["plan"] = plan.rulesAndAutocast().toJson();
    return job;
}

/// Has Python write the traces of a plan's autocast or, with `wholePlan`, of the plan. Returns why it failed, if it
/// did.
std::string trace(const Model& model, const Plan& plan, bool wholePlan, const fs::path& output,
                  const Progress& progress)
{
    OrderedJson job = jobOn(model, "supplement", plan, output);
    job["whole_plan"] = wholePlan;
    std::string failure = askPython(job, progress).at("failure");
    saveChecksum(output);
    trimCache();
    return failure;
}

} // namespace

std::unique_ptr<ChildProcess> LocalEngine::start(const Progress& progress)
{
    progress.report(-1, "Starting the engine");
    return std::make_unique<ChildProcess>(std::vector{programPath("halfwise-engine").string()}, "The engine");
}

OpenModel LocalEngine::open(const CaptureRequest& named, bool carriesPlan, const Progress& progress)
{
    return openToRun(named, carriesPlan, progress);
}

OpenModel LocalEngine::openCaptured(const Model& captured, const Progress& /*progress*/)
{
    return {captured, std::make_shared<const ModuleTree>(openCheckpoint(captured.file))};
}

bool LocalEngine::hasLoss(const Model& model, const Progress& /*progress*/)
{
    return Graph::load(model.file).traces.at(0).loss.has_value();
}

Json LocalEngine::askPython(const OrderedJson& request, const Progress& progress)
{
    return halfwise::askPython(request, progress);
}

std::vector<std::string> LocalEngine::supplementsFor(const Model& model, const Plan& plan, const Progress& progress)
{
    std::vector<std::string> supplements;
    if (!model.source)
        return supplements;
    if (plan.autocast) { // a source is captured without its autocast traces, since few runs need them
        const fs::path traces = supplementPath(model, fmt::format("autocast {}", dtypeName(*plan.autocast)));
        if (!isIntact(traces))
            trace(model, plan, false, traces, progress);
        supplements.push_back(traces);
    }
    if (const fs::path traces = wholePlanTraces(model, plan); fs::exists(traces)) {
        if (!isIntact(traces))
            trace(model, plan, true, traces, progress);
        supplements.push_back(traces);
    }
    return supplements;
}

Verification LocalEngine::verify(const Model& model, const Plan& plan, const RunSettings& settings,
                                 const Progress& progress)
{
    model.requireSource("Verifying");
    RunSettings exact = settings;
    exact.device = resolveDevice(settings.device, progress);
    exact.exact = true;

    const ScratchFile outputs;
    OrderedJson job = jobOn(model, "eager", plan, outputs.path());
    job.update(OrderedJson(exact));
    const Json eager = askPython(job, progress);
    if (eager.contains("obstacle"))
        return {std::nullopt, false, eager["obstacle"]};
    if (eager.contains("failure"))
        return {false, false, eager["failure"]};

    const fs::path traces = wholePlanTraces(model, plan);
    const CheckOptions comparison{exact, outputs.path()};
    std::string difference;
    try {
        difference = check(model, plan, comparison, progress).difference;
    } catch (const Error& error) { // PyTorch runs the plan, so it is the merged traces that do not fit together
        if (error.kind() == Error::Kind::Cancelled || fs::exists(traces))
            throw;
        difference = error.what();
    }
    if (!difference.empty() && !fs::exists(traces)) {
        const std::string failure = trace(model, plan, true, traces, progress);
        if (failure.empty()) {
            difference = check(model, plan, comparison, progress).difference;
        } else {
            fs::remove(traces);
            difference += fmt::format(", and this very plan cannot be traced ({})", failure);
        }
    }
    if (!difference.empty() && !model.source->python.empty()) {
        const std::string own = describe(progress).torchVersion;
        if (const std::string theirs = eager.at("torch"); !theirs.starts_with(own))
            difference += fmt::format(" (PyTorch {} may round otherwise than the engine's {}, which HALFWISE_PYTHON "
                                      "can build against yours)",
                                      theirs, own);
    }
    return {difference.empty(), fs::exists(traces), difference};
}

} // namespace halfwise
