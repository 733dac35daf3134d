#include "core/analysis/detectors/Detector.h"
#include "core/base/Text.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

/// Reports `weight_overflow`: a stored tensor has values beyond the range of the dtype that the plan gives it.
class WeightOverflowDetector : public Detector
{
public:
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const Step& step = context.pass.program.steps[index];
        for (const std::size_t operand : step.operands) {
            if (const Slot& slot = context.pass.program.slots[operand]; slot.kind == Slot::Kind::Weight)
                report(context, slot.index, index, step.source);
        }
    }

    /// Reports the tensors that no step reads, which would still be infinite in an export.
    void finish(RunContext& context) override
    {
        for (std::size_t tensor = 0; tensor < context.weightOverflows.size(); ++tensor)
            report(context, tensor, FindingLog::kAfterAllSteps, {});
    }

private:
    void report(RunContext& context, std::size_t tensor, std::size_t step, std::string_view source)
    {
        const std::uint64_t count = context.weightOverflows[tensor];
        if (count == 0 || !m_reported.insert(tensor).second)
            return;
        const DType dtype = context.resolution.tensors[tensor];
        const std::string& owner = context.pathOf(context.tree.ownerOf(tensor));
        Finding finding{FindingKind::WeightOverflow, Severity::Error, owner, "cast", count, std::string(source)};
        finding.message =
            fmt::format("{} holds {} beyond {}, where {} ends.", context.tree.tensors()[tensor].name,
                        formatCount(count, "value", "values"), formatNumber(limitsOf(dtype).largest), dtypeName(dtype));
        // Moving the tensor alone would leave it in another dtype than the values that its module feeds it.
        finding.edits = {{Edit::Reach::OwnCode, widerThan(dtype).value_or(dtype), owner}};
        context.log.add(std::move(finding), step);
    }

    std::set<std::size_t> m_reported;
};

} // namespace

std::unique_ptr<Detector> makeWeightOverflowDetector()
{
    return std::make_unique<WeightOverflowDetector>();
}

} // namespace halfwise
