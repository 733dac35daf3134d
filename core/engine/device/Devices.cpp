#include "core/engine/device/Devices.h"

#include "core/base/Text.h"
#include "core/engine/Engine.h"
#include "core/engine/device/AtenScanner.h"
#include "core/engine/device/DeviceFailure.h"
#include "core/engine/device/SelfTest.h"
#include "core/numeric/Scan.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/headeronly/version.h>

#include <map>

namespace halfwise {
namespace {

int gpuCount()
{
    return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
}

bool torchHasCuda()
{
    return at::detail::getCUDAHooks().isBuilt();
}

DeviceContext gpuContext(int index)
{
    static std::map<int, DeviceContext> tested;
    if (const auto known = tested.find(index); known != tested.end())
        return known->second;

    const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(index));
    at::globalContext().lazyInitDevice(at::kCUDA);
    const c10::DeviceGuard onDevice(device); // or some calls would take memory on the first GPU too
    useTrueFp32();
    DeviceContext place = testedDeviceContext(device, [device] { return makeCudaScanner(device); });
    place.memory = c10::getDeviceAllocator(at::kCUDA)->getMemoryInfo(device.index()).first;
    return tested.emplace(index, place).first->second;
}

DeviceInfo describeGpu(int index)
{
    const std::string name = fmt::format("cuda:{}", index);
    try {
        const DeviceContext place = gpuContext(index);
        return {name, fmt::format("NVIDIA GPU, {} free", formatBytes(place.memory)),
                place.caveat.empty() ? "CUDA kernel" : place.caveat, selfTest(place.scanner, place.device).empty()};
    } catch (const std::exception& error) { // one that is full or taken must not hide the others
        return {name, "NVIDIA GPU", causeOf(error), false};
    }
}

} // namespace

DeviceContext testedDeviceContext(at::Device device, const Scanner::Factory& kernels)
{
    const std::string failure = kernels() ? selfTest(kernels, device) : "this build was made without nvcc";
    if (failure.empty())
        return {device, kernels, {}};
    const Scanner::Factory operators = [device] { return makeAtenScanner(device); };
    const std::string second = selfTest(operators, device);
    const std::string instead = second.empty()
                                    ? "so PyTorch's operators take the statistics"
                                    : fmt::format("nor are PyTorch's operators ({}), so results go to the CPU", second);
    return {device, second.empty() ? operators : makeHostScanner,
            fmt::format("The CUDA kernels are not in use ({}), {}, which is slower.", failure, instead)};
}

void useTrueFp32()
{
    // cuDNN's is on by default, and TORCH_ALLOW_TF32_CUBLAS_OVERRIDE turns on that of cuBLAS.
    at::globalContext().setAllowTF32CuDNN(false);
    at::globalContext().setAllowTF32CuBLAS(false);
}

DeviceContext chooseDeviceContext(const std::string& name)
{
    if (name == "cpu" || (name == "auto" && gpuCount() == 0))
        return {at::kCPU, makeHostScanner, {}};
    if (gpuCount() == 0)
        throw badInput("There is no GPU for '{}': {}. Use the device cpu.", name,
                       torchHasCuda() ? "PyTorch finds no NVIDIA GPU with a working driver"
                                      : "this PyTorch was built without CUDA");
    for (int index = 0; index < gpuCount(); ++index) {
        if (name == "auto" || name == "cuda" || name == fmt::format("cuda:{}", index))
            return gpuContext(index);
    }
    throw badInput("There is no device '{}'. The GPUs are cuda:0 to cuda:{}.", name, gpuCount() - 1);
}

void workAt(const std::string& name, const std::function<void(const DeviceContext&)>& work)
{
    try {
        const DeviceContext place = chooseDeviceContext(name);
        const at::NoGradGuard noGrad;
        const c10::DeviceGuard onDevice(place.device);
        work(place);
    } catch (const std::exception& error) {
        if (isDeviceFailure(error))
            throw explainDeviceFailure(error);
        if (const auto* fromTorch = dynamic_cast<const c10::Error*>(&error))
            throw systemFailure("PyTorch failed: {}", fromTorch->msg());
        throw;
    }
}

std::string resolveDevice(const std::string& name)
{
    std::string device;
    workAt(name, [&](const DeviceContext& place) { device = place.device.str(); });
    return device;
}

EngineInfo describeEngine()
{
    EngineInfo info{TORCH_VERSION, torchHasCuda(), makeCudaScanner({at::kCUDA, 0}) != nullptr, {}};
    info.devices.push_back({"cpu", fmt::format("{} threads", at::get_num_threads()), simdTargetName(),
                            selfTest(makeHostScanner, at::kCPU).empty()});
    for (int index = 0; index < gpuCount(); ++index)
        info.devices.push_back(describeGpu(index));
    return info;
}

} // namespace halfwise
