#pragma once

#include "core/plan/tree/ModuleTree.h"

#include <c10/core/Device.h>

namespace halfwise {

struct DeviceMemory {
    c10::Device device;
    std::uint64_t memory = 0; ///< The bytes that a GPU had free when the engine first used it, or 0 for the CPU.

    bool operator==(const DeviceMemory&) const = default;
};

/// Shares a model's layers among devices, in the order of the module tree and in proportion to the devices' memory.
/// It counts values and not bytes, so every plan has a weight on the same device.
class Placement
{
public:
    Placement(const ModuleTree& tree, const std::vector<DeviceMemory>& devices);

    c10::DeviceType deviceType() const { return m_deviceType; }
    c10::Device ofTensor(std::size_t tensor) const { return m_tensors[m_tree.identityOf(tensor)]; }
    /// Returns the device of a module's largest own tensor, or nothing for a module that has none.
    std::optional<c10::Device> ofModule(std::size_t module) const { return m_modules[module]; }
    /// Returns a sentence that says where each further device begins, or an empty text if one has the whole model.
    const std::string& note() const { return m_note; }

private:
    const ModuleTree& m_tree;
    c10::DeviceType m_deviceType;
    std::vector<c10::Device> m_tensors;
    std::vector<std::optional<c10::Device>> m_modules;
    std::string m_note;
};

} // namespace halfwise
