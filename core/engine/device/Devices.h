#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Invocation.h"
#include "core/report/RunOptions.h"

namespace halfwise {

/// The device that a job runs on, with the scanner that takes statistics there.
struct Workplace {
    at::Device device;
    Scanner::Factory scanner;
    std::string caveat;       ///< A note for the user if a GPU cannot use the CUDA kernels, and otherwise empty.
    std::uint64_t memory = 0; ///< The bytes that a GPU had free when the engine first used it.

    Imitation imitation(bool exact) const { return device.is_cpu() && !exact ? Imitation::Full : Imitation::None; }
};

/// Returns the device with the first scanner that passes its self-test there: the CUDA kernels, ATen's operators, or
/// the CPU's scanner. `kernels` returns null in a build without CUDA.
Workplace testedWorkplace(at::Device device, const Scanner::Factory& kernels);

/// Turns TF32 off, so that fp32 on a GPU is fp32. Half precision keeps PyTorch's defaults, as an exported model does.
void useTrueFp32();

/// Returns the device named "auto", "cpu", "cuda" or "cuda:N". A GPU is tested the first time that it is chosen.
Workplace chooseWorkplace(const std::string& name);

/// Calls `work` on the named device with gradients off, and turns PyTorch's failures into Errors.
void workAt(const std::string& name, const std::function<void(const Workplace&)>& work);

} // namespace halfwise
