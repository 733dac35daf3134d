#include "core/analysis/detectors/Detector.h"
#include "core/analysis/fixes/Replacement.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

std::string repairMessage(const Repair& repair)
{
    const std::string_view where = repair.device.empty()    ? ""
                                   : repair.device == "cpu" ? " on the CPU, though not on a GPU"
                                                            : " on a GPU, though not on the CPU";
    return fmt::format("PyTorch raises here{}: {}. This run {}.", where, repair.refusal, repair.action);
}

/// Reports the steps at which PyTorch would raise, as `dtype_mismatch`, `no_kernel` or `constant_overflow`.
struct RepairDetector : Detector {
    void inspectStep(PassContext& context, std::size_t index) override
    {
        const StepMeasurement& measured = context.pass.steps[index];
        for (const Repair& repair : measured.repairs) {
            if (!repair.isFinding)
                continue;
            Finding& finding =
                context.warn(repair.kind, index, measured.results.count > 0 ? measured.results.count : repair.values,
                             repairMessage(repair), context.advisor().forRepair(index, repair));
            finding.device = repair.device;
            if (finding.replacement.empty())
                finding.replacement = replacementFor(context.pass.program.steps[index], repair);
        }
    }
};

} // namespace

std::unique_ptr<Detector> makeRepairDetector()
{
    return std::make_unique<RepairDetector>();
}

} // namespace halfwise
