#pragma once

#include "core/plan/Plan.h"

#include <set>
#include <string>
#include <vector>

namespace halfwise {

struct RunOptions {
    std::string device = "auto"; ///< "auto", "cpu", "cuda" or "cuda:N"
    bool exact = false;          ///< PyTorch's own kernels and rules on a CPU, which otherwise stands in for a GPU
    std::optional<DType> reference = DType::Fp32;
    int repeat = 0;          ///< further passes to time
    std::string saveOutputs; ///< an absolute path for the first batch's outputs, or empty
    bool fixes = true;       ///< whether to look for plan edits that remove the findings, which takes further runs
    bool ownErrors = false;  ///< whether to measure each module on clean inputs too, which takes one more pass
    bool preview = false;    ///< whether to send what the plots show ahead of the findings
    bool details = false;    ///< whether to report each operation, and each module's histogram of exponents

    /// For a run that only has to give its figures and findings.
    RunOptions bare() const { return {.device = device, .exact = exact, .reference = reference, .fixes = false}; }
    /// Whether a plan gives the same figures under both.
    bool runsLike(const RunOptions& other) const
    {
        return device == other.device && exact == other.exact && reference == other.reference;
    }
};

/// For a pass that measures nothing. The paths are absolute, or empty for what is not wanted.
struct CheckOptions {
    std::string device = "auto";
    bool exact = false;
    std::string expectedOutputs; ///< a safetensors file with output i of batch b as "b/i", to compare with
    std::string programFile;     ///< where to write the first batch's program
};

struct CheckReport {
    std::vector<PlanRepair> repairs;
    std::string difference;                ///< the first from the expected outputs, if there is one
    std::set<std::string> changedBranches; ///< the lines at which the plan makes a condition fall the other way
};

struct DeviceInfo {
    std::string name; ///< as --device takes it
    std::string description;
    std::string statistics; ///< what computes the statistics there
    bool selfTestPassed = false;
};

/// What the engine says about itself.
struct EngineInfo {
    std::string torchVersion;
    bool torchHasCuda = false;
    bool hasCudaKernel = false;
    std::vector<DeviceInfo> devices;
};

} // namespace halfwise
