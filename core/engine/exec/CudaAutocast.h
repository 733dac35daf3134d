#pragma once

#include <c10/core/ScalarType.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace halfwise {

/// A scope in which operators on this thread's CPU tensors follow CUDA's autocast lists, also inside composite
/// operators.
class CudaAutocastOnCpu
{
public:
    explicit CudaAutocastOnCpu(at::ScalarType type);

private:
    c10::impl::ForceDispatchKeyGuard m_keys;
};

/// A scope in which autocast casts each weight only once on this thread, as within one `torch.autocast` block. In
/// training, the gradients of a weight's uses are then summed in the half dtype.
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
