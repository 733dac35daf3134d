#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Invocation.h"
#include "core/report/RunOptions.h"

namespace halfwise {

/// Where a run happens, and what takes its statistics there.
struct Workplace {
    at::Device device;
    Scanner::Factory scanner;
    std::string caveat;       ///< why a GPU's statistics are not taken by the kernels, if they are not
    std::uint64_t memory = 0; ///< what a GPU had free when the engine first used it, in bytes

    Imitation imitation(bool exact) const { return device.is_cpu() && !exact ? Imitation::Full : Imitation::None; }
};

/// Uses the first scanner that passes its self-test on the device: the kernels, ATen's operators, or else the CPU's.
/// `kernels` gives null in a build that has none.
Workplace testedWorkplace(at::Device device, const Scanner::Factory& kernels);

/// Turns TF32 off, so that fp32 on a GPU is fp32. Half precision keeps PyTorch's defaults, as an exported model does.
void useTrueFp32();

/// `name` is "auto", "cpu", "cuda" or "cuda:N". A GPU is tested the first time that it is chosen.
Workplace chooseWorkplace(const std::string& name);

/// Does the work on that device with gradients off, and turns PyTorch's failures into Errors.
void workAt(const std::string& name, const std::function<void(const Workplace&)>& work);

} // namespace halfwise
