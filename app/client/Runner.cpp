#include "app/client/Runner.h"

#include "app/client/CaptureCache.h"
#include "app/client/RemoteModel.h"
#include "app/client/ScratchFile.h"
#include "core/analysis/FixTrial.h"
#include "core/base/JsonFields.h"

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// With nothing but its meaning: a plan that was saved is the same plan.
Plan bare(const Plan& plan)
{
    Plan result{plan.rules};
    result.autocast = plan.autocast;
    return result;
}

fs::path wholePlanTraces(const Model& model, const Plan& plan)
{
    return supplementPath(model, "plan " + dumpJson(bare(plan).toJson()));
}

OrderedJson jobOn(const Model& model, std::string_view type, const Plan& plan, const fs::path& output)
{
    OrderedJson job = model.source->job(type, output);
    job["capture"] = model.file.string();
    job["plan"] = bare(plan).toJson();
    return job;
}

/// Returns why nothing could be traced, if that is so.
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

/// A source is captured without its autocast traces, which few runs need and which are added here.
Subject subjectOf(const Model& model, const Plan& plan, const Progress& progress)
{
    Subject subject{fs::absolute(model.file), {}, plan};
    if (!model.source)
        return subject;
    if (plan.autocast) {
        const fs::path traces = supplementPath(model, fmt::format("autocast {}", dtypeName(*plan.autocast)));
        if (!isIntact(traces))
            trace(model, plan, false, traces, progress);
        subject.supplements.push_back(traces);
    }
    if (const fs::path traces = wholePlanTraces(model, plan); fs::exists(traces)) {
        if (!isIntact(traces))
            trace(model, plan, true, traces, progress);
        subject.supplements.push_back(traces);
    }
    return subject;
}

} // namespace

Subject Runner::prepare(const Model& model, const Plan& plan, const Progress& progress)
{
    if (!model.server)
        return subjectOf(model, plan, progress);
    OrderedJson request = requestAbout("prepare", model);
    request["plan"] = bare(plan).toJson();
    return {model.file, engineFor(model).ask(request, progress), plan};
}

RunReport Runner::run(const Model& model, const Plan& plan, const RunOptions& options, const Progress& progress,
                      const PreviewListener& listener)
{
    return engineFor(model).run(prepare(model, plan, progress), options, progress, listener);
}

void Runner::train(const Model& model, const Plan& plan, const TrainOptions& options, const Progress& progress,
                   const StepListener& listener)
{
    engineFor(model).train(prepare(model, plan, progress), options, progress, listener);
}

SearchReport Runner::search(const Model& model, const Plan& start, const SearchOptions& options, bool verifies,
                            const Progress& progress, const CandidateListener& listener)
{
    if (verifies)
        model.requireSource("Verifying");
    SearchReport report =
        engineFor(model).search({prepare(model, {}, progress).model, {}, start}, options, progress, listener);
    if (!verifies || !report.met)
        return report;

    Candidate& chosen = report.tried.at(report.best.value());
    const Plan plan{chosen.rules};
    report.verification = verify(model, plan, options.device, progress);
    if (report.verification.retraced) {
        const RunReport again =
            run(model, plan, RunOptions{options.device, options.exact, options.reference}.bare(), progress);
        const bool changesIntegers =
            std::ranges::any_of(again.outputs, [](const OutputReport& output) { return output.changed > 0; });
        for (std::size_t index = 0; index < chosen.batches.size(); ++index) {
            const BatchReport& batch = again.batches.at(index);
            chosen.batches[index] = {1, changesIntegers ? HUGE_VAL : batch.error.value_or(0), batch.loss,
                                     batch.referenceLoss};
        }
        chosen.repairs = again.repairs;
        report.notes.emplace_back(
            "The merged traces mispredicted this plan, so its figures come from a trace of its own.");
    }
    report.met = report.verification.equal.value_or(true) && report.passesGoal(chosen);
    return report;
}

CheckReport Runner::check(const Model& model, const Plan& plan, const CheckOptions& options, const Progress& progress)
{
    return engineFor(model).check(prepare(model, plan, progress), options, progress);
}

Verification Runner::verify(const Model& model, const Plan& plan, std::string device, const Progress& progress)
{
    model.requireSource("Verifying");
    if (model.server)
        return verifyOnServer(model, bare(plan), device, progress);
    device = m_engine.resolveDevice(device, progress);

    const ScratchFile outputs;
    OrderedJson job = jobOn(model, "eager", plan, outputs.path());
    job["device"] = device;
    const Json eager = askPython(job, progress);
    if (eager.contains("obstacle"))
        return {std::nullopt, false, eager["obstacle"]};
    if (eager.contains("failure"))
        return {false, false, eager["failure"]};

    const fs::path traces = wholePlanTraces(model, plan);
    const CheckOptions comparison{device, true, outputs.path()};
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
        const std::string own = m_engine.describe(progress).torchVersion;
        if (const std::string theirs = eager.at("torch"); !theirs.starts_with(own))
            difference += fmt::format(" (PyTorch {} may round otherwise than the engine's {}, which HALFWISE_PYTHON "
                                      "can build against yours)",
                                      theirs, own);
    }
    return {difference.empty(), fs::exists(traces), difference};
}

RunReport Runner::runVerified(const Model& model, const ModuleTree& tree, const Plan& plan, const RunOptions& options,
                              const Progress& progress)
{
    const Verification verification = verify(model, plan, options.device, progress);
    RunReport report = run(model, plan, options, progress);
    report.verification = verification;
    if (!report.fix || !verification.equal.value_or(false))
        return report;

    // A fix changes dtypes, which is where the merged traces can be wrong.
    bool equal = false;
    tryFixes(report, tree, plan, [&](const Plan& edited) {
        equal = verify(model, edited, options.device, progress).equal.value_or(false);
        return run(model, edited, options.bare(), progress);
    });
    if (report.fix)
        report.fix->verified = equal;
    return report;
}

} // namespace halfwise
