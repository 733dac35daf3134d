#pragma once

#include "core/engine/device/Scanner.h"
#include "core/engine/exec/PlannedModel.h"

namespace halfwise {

/// The device that a job runs on, with the scanner that takes statistics there.
struct DeviceContext {
    at::Device device;
    Scanner::Factory scanner;
    std::string caveat;       ///< A note for the user if a GPU cannot use the CUDA kernels, and otherwise empty.
    std::uint64_t memory = 0; ///< The bytes that a GPU had free when the engine first used it.

    /// Returns how a model runs on this device. A CPU stands in for a GPU unless the settings are exact.
    Execution under(const RunSettings& settings) const
    {
        return {device, device.is_cpu() && !settings.exact ? GpuEmulation::Full : GpuEmulation::None, settings};
    }
};

/// Returns the device with the first scanner that passes its self-test there: the CUDA kernels, ATen's operators, or
/// the CPU's scanner. `kernels` returns null in a build without CUDA.
DeviceContext testedDeviceContext(at::Device device, const Scanner::Factory& kernels);

/// Turns TF32 off, so that fp32 on a GPU is fp32. Half precision keeps PyTorch's defaults, as an exported model does.
void useTrueFp32();

/// Returns the device named "auto", "cpu", "cuda" or "cuda:N". A GPU is tested the first time that it is chosen.
DeviceContext chooseDeviceContext(const std::string& name);

/// Calls `work` on the named device with gradients off, and turns PyTorch's failures into Errors.
void workAt(const std::string& name, const std::function<void(const DeviceContext&)>& work);

} // namespace halfwise
