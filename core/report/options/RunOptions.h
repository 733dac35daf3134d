#pragma once

#include "core/base/OptionTable.h"
#include "core/plan/Plan.h"
#include "core/report/findings/Verification.h"

#include <set>
#include <string>
#include <vector>

namespace halfwise {

/// The user's choices that every job shares, and on which its results depend. The value travels unchanged from the
/// command line or the window to the engine, and projects save it. Each member has a row in `kSettingOptions`.
struct RunSettings {
    std::string device = "auto"; ///< "auto", "cpu", "cuda", "cuda:N", or several GPUs as in "cuda:0,1"
    bool exact = false;          ///< True to use PyTorch's own CPU kernels and rules; otherwise a CPU imitates a GPU.
    std::optional<DType> reference = DType::Fp32; ///< The dtype of the pass that errors are measured against.

    bool operator==(const RunSettings&) const = default;
};
HALFWISE_DECLARE_JSON(RunSettings);

inline constexpr Option<RunSettings> kSettingOptions[] = {
    {.key = "device",
     .valueName = "auto|cpu|cuda|cuda:N,M",
     .help = "Where the model runs; auto takes a GPU if there is one, and cuda:0,1 two",
     .text = &RunSettings::device},
    {.key = "exact",
     .help = "PyTorch's own CPU kernels; otherwise the CPU stands in for a GPU",
     .flag = &RunSettings::exact},
    {.key = "reference",
     .valueName = "fp32|fp64|none",
     .help = "What errors are measured against (default fp32)",
     .format =
         [](const RunSettings& from) { return std::string(from.reference ? dtypeName(*from.reference) : "none"); },
     .parse =
         [](RunSettings& to, const std::string& name) {
             to.reference = name == "none" ? std::nullopt : std::optional(parsePlanDType(name));
         }},
};

/// What a run of forward passes measures and writes.
struct RunOptions {
    RunSettings settings;
    int repeat = 0;          ///< The number of extra forward passes to run for timing.
    std::string saveOutputs; ///< The file for the first batch's outputs, or empty to save none.
    bool fixes = true;       ///< True to look for edits that remove the findings, which takes further runs.
    bool ownErrors = false;  ///< True to measure each module on the reference's inputs too, which takes one more pass.
    bool preview = false;    ///< True to send ranges, errors and losses before the findings are ready.
    bool details = false;    ///< True to report each operation, and each module's histogram of exponents.
    /// True to answer from merged traces where the live model would first have to run. No fixes are tried then.
    bool predicts = false;
};
HALFWISE_DECLARE_JSON(RunOptions);

/// The options of `checkPlan`, which runs a plan without statistics to find the repairs that it needs.
struct CheckOptions {
    RunSettings settings;
    bool verifies = false;   ///< True to compare the outputs of every batch with those of the live model.
    std::string programFile; ///< The absolute path to write the first batch's program to, or empty.
};
HALFWISE_DECLARE_JSON(CheckOptions);

struct CheckReport {
    std::vector<PlanRepair> repairs;
    Verification verification;
    std::set<std::string>
        changedBranches; ///< The source lines at which the plan takes another branch than the capture.
};
HALFWISE_DECLARE_JSON(CheckReport);

struct DeviceInfo {
    std::string name; ///< The name that --device takes, such as "cuda:0".
    std::string description;
    std::string statistics; ///< Names the code that computes statistics on the device, such as "CUDA kernel".
    bool selfTestPassed = false;
};

/// The engine's PyTorch and the devices that it can use.
struct EngineInfo {
    std::string torchVersion;
    bool torchHasCuda = false;
    bool hasCudaKernel = false;
    std::vector<DeviceInfo> devices;
};
HALFWISE_DECLARE_JSON(EngineInfo);

} // namespace halfwise
