#include "core/report/options/RunOptions.h"

#include "core/base/JsonFields.h"

namespace halfwise {

void to_json(OrderedJson& json, const RunSettings& value)
{
    json = optionsToJson<OrderedJson>(kSettingOptions, value);
}

void from_json(const Json& json, RunSettings& value)
{
    optionsFromJson(kSettingOptions, json, value);
}

HALFWISE_JSON(RunOptions, (kInline, settings), ("repeat", repeat), ("save_outputs", saveOutputs), ("fixes", fixes),
              ("own_errors", ownErrors), ("preview", preview, Defaulted), ("details", details, Defaulted),
              ("predicts", predicts, Defaulted))
HALFWISE_JSON(CheckOptions, (kInline, settings), ("verifies", verifies), ("program_file", programFile))
HALFWISE_JSON(CheckReport, ("repairs", repairs), ("verification", verification), ("changed_branches", changedBranches))
HALFWISE_JSON(DeviceInfo, ("name", name), ("description", description), ("statistics", statistics),
              ("self_test", selfTestPassed))
HALFWISE_JSON(EngineInfo, ("torch", torchVersion), ("torch_has_cuda", torchHasCuda), ("cuda_kernel", hasCudaKernel),
              ("devices", devices))

} // namespace halfwise
