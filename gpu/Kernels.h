#pragma once

#include "core/numeric/Deviation.h"
#include "gpu/ScanRecord.h"

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace halfwise::gpu {

/// The most axes that a CUDA kernel loops over. A tensor may have more if they merge into this many, as dense ones do.
constexpr int kMaxAxes = 8;

/// A strided tensor in device memory, in one of `kPlanDTypes`. Strides count values, and none is negative.
struct View {
    DType dtype;
    const void* data;
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
};

/// Launches the statistics and distance kernels. Each call queues one launch that adds to a result in device memory,
/// and may return before it has run. Tensors are read in place, and a broadcast axis is read only once.
class Kernels
{
public:
    virtual ~Kernels() = default;

    virtual void scan(const View& values, ScanRecord* record) = 0;
    /// Adds the deviation of a tensor from a reference of its shape to `record`. Their dtypes and layouts may differ.
    virtual void compare(const View& values, const View& reference, Deviation* record) = 0;
};

/// The error for a failed CUDA call. Its message ends with CUDA's name for the cause, such as
/// cudaErrorMemoryAllocation.
class CudaError : public std::runtime_error
{
public:
    using std::runtime_error::runtime_error;
};

/// Throws a CudaError unless `status`, a cudaError_t, is success.
void checkCuda(int status);

/// Returns the kernels for one GPU. `stream` is asked for a cudaStream_t of that device at each launch, and a launch
/// makes the device the calling thread's current one.
std::unique_ptr<Kernels> makeCudaKernels(int device, std::function<void*()> stream);

} // namespace halfwise::gpu
