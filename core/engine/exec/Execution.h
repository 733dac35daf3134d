#pragma once

#include "core/engine/device/Placement.h"
#include "core/report/options/RunOptions.h"

namespace halfwise {

/// How much of a GPU's behaviour a run on the CPU reproduces.
enum class GpuEmulation {
    None,
    Refusals, ///< Calls that CUDA refuses are refused, and all else is computed as on the CPU.
    Full,     ///< CUDA's refusals, autocast lists and rounding of products are all reproduced.
};

/// Where and how a model's operators run. It brings the user's settings, whole, to every `Executor`.
struct Execution {
    std::vector<DeviceMemory> devices; ///< The CPU, or the GPUs that share the model's layers.
    GpuEmulation emulation;
    RunSettings settings;
    /// True to draw random values in fp32 and round them, so that passes in any two dtypes draw the same.
    bool drawsInFp32 = !settings.exact;
    /// True to emulate only what a live pass in Python does: a GPU's products and its autocast lists.
    bool asLivePass = false;

    /// Returns the device on which a pass begins.
    at::Device device() const { return devices.front().device; }
    /// Returns the bytes that the GPUs have free together, or 0 for the CPU.
    std::uint64_t memory() const
    {
        std::uint64_t sum = 0;
        for (const DeviceMemory& room : devices)
            sum += room.memory;
        return sum;
    }
    std::uint64_t leastMemory() const { return std::ranges::min(devices, {}, &DeviceMemory::memory).memory; }
    /// Returns the execution of a pass that this one's results are measured against.
    Execution forReference() const { return {devices, emulation, settings, true}; }
};

} // namespace halfwise
