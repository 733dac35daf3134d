#include "core/analysis/detectors/Detector.h"

#include "core/base/Text.h"

#include <algorithm>

namespace halfwise {

Finding& PassContext::warn(FindingKind kind, std::size_t index, std::uint64_t count, std::string message, Edits edits)
{
    const Step& step = pass.program.steps[index];
    Finding& finding = log.record({kind, Severity::Warning, step, index, count, step.isInModelsOwnCode()}).finding;
    if (finding.module == pathOf(step.module))
        finding.message = std::move(message);
    finding.edits.merge(edits);
    return finding;
}

void PassContext::blameInputs(std::size_t index, Finding& finding, bool (*isCause)(const InputCast&)) const
{
    const Step& step = pass.program.steps[index];
    if (!pass.inference || step.kind != Step::Kind::Enter)
        return;
    for (const InputCast& cast : pass.inference->casts) {
        if (!isCause(cast) || std::ranges::count(step.operands, cast.slot) == 0 ||
            std::ranges::count(finding.inputs, cast.name) > 0)
            continue;
        finding.inputs.push_back(cast.name);
        finding.edits.merge(advisor().forInput(cast, std::nullopt));
    }
}

std::string actorOf(const Finding& finding)
{
    if (!finding.inputs.empty())
        return "The cast of the input " + listing(finding.inputs, 3);
    return finding.op == "cast" ? "The cast at its boundary" : finding.op;
}

} // namespace halfwise
