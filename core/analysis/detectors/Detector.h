#pragma once

#include "core/analysis/ErrorGrowth.h"
#include "core/analysis/FindingLog.h"
#include "core/analysis/OutputStatistics.h"
#include "core/analysis/fixes/FixAdvisor.h"

namespace halfwise {

/// What the detectors of one run share: the model, the plan, the totals of the outputs and the findings so far.
struct RunContext {
    const ModuleTree& tree;
    const Resolution& resolution;
    /// For each of the model's tensors, the number of finite values that the cast to the plan's dtype made infinite.
    const std::vector<std::uint64_t>& weightOverflows;
    const OutputStatistics& outputs;
    FindingLog& log;

    const std::string& pathOf(std::size_t module) const { return tree.modules()[module].path; }
};

/// What is known so far about the results of one step of a pass.
struct StepState {
    bool inheritsError = false; ///< True if an operand derives from an earlier failure, so the step is no new cause.
    bool madeError = false;     ///< True if a finding says that the step made inf or NaN that does harm.
    bool isExplained = false;   ///< True if a finding accounts for the distance of the results from the reference.
};

/// A step at which a pass goes wrong, and whose cause may lie earlier in the pass.
struct Symptom {
    std::size_t step;
    double error;                   ///< The symptom's size: a relative error, a share of changed choices, or infinity.
    bool isNotable = true;          ///< False if the symptom is slight and no detector has found that it does harm.
    std::set<std::size_t> affected; ///< The later steps whose error this symptom would account for.
    /// The plan edits that remove the symptom's earlier cause, once a detector has reported that cause.
    std::optional<Edits> causeEdits;
};

/// What the detectors share while they inspect the pass over one batch.
struct PassContext : RunContext {
    const MeasuredPass& pass;
    const std::set<std::size_t>& harmlessCalls; ///< The module calls that overflow and still give the right result.
    const ErrorsWithin& errorsWithin;
    const ErrorsFromInput& errorsFromInput;
    std::vector<StepState> states; ///< What the detectors know so far about each program step's results.
    std::vector<Symptom> symptoms;

    FixAdvisor advisor() const { return {tree, resolution, pass}; }
    /// Records a warning at a step with the edits that should remove it, and returns the finding. If the finding was
    /// first seen in another module, it keeps that module's message.
    Finding& warn(FindingKind kind, std::size_t index, std::uint64_t count, std::string message, Edits edits);
    /// Adds to `finding` the model inputs that `isCause` accepts, with their fixes. Does nothing unless the program
    /// step `index` is the cast on entering the model.
    void blameInputs(std::size_t index, Finding& finding, bool (*isCause)(const InputCast&)) const;
};

/// Finds one kind of finding in the measurements of a run. A detector lives for one run, and overrides the hooks that
/// it needs. Each hook is called on all detectors in the order of their registration, before the next hook.
class Detector
{
public:
    virtual ~Detector() = default;

    /// Inspects one step of a pass. The steps come in the order of execution.
    virtual void inspectStep(PassContext& /*context*/, std::size_t /*index*/) {}
    /// Adds to `context.symptoms` the steps at which the pass goes wrong, for other detectors to trace to a cause.
    virtual void findSymptoms(PassContext& /*context*/) {}
    /// Reports the findings that need a whole pass, once every detector has added its symptoms.
    virtual void inspectPass(PassContext& /*context*/) {}
    /// Reports the findings that need all batches, after the last pass.
    virtual void finish(RunContext& /*context*/) {}
};

/// Returns the subject of a finding's message: its operator, a boundary's cast, or the cast of some inputs.
std::string actorOf(const Finding& finding);

} // namespace halfwise
