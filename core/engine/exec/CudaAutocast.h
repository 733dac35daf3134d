#pragma once

#include <c10/core/ScalarType.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace halfwise {

/// While it lives, operators on this thread's CPU tensors follow CUDA's autocast lists, also inside composite ones.
class CudaAutocastOnCpu
{
public:
    explicit CudaAutocastOnCpu(at::ScalarType type);

private:
    c10::impl::ForceDispatchKeyGuard m_keys;
};

/// While it lives, autocast casts each weight once on this thread, as it does within one `torch.autocast` block. That
/// shows in training, where the gradients of a weight's uses are then summed in the half dtype.
class AutocastCache
{
public:
    AutocastCache();
    ~AutocastCache();
    AutocastCache(const AutocastCache&) = delete;
    AutocastCache& operator=(const AutocastCache&) = delete;

    static bool isInUse();
};

} // namespace halfwise
