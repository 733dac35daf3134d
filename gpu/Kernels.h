#pragma once

#include "core/numeric/Deviation.h"
#include "gpu/ScanRecord.h"

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace halfwise::gpu {

/// A view may have more, if they merge into this many as those of a dense one do.
constexpr int kMaxAxes = 8;

/// Values of a plan's dtype in the memory of a device. Strides count values, and none is negative.
struct View {
    DType dtype;
    const void* data;
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
};

/// Each call queues one launch that adds to a record in the device's memory, and need not wait for it.
/// Views are read where they lie, and an axis that only repeats values is not walked.
class Kernels
{
public:
    virtual ~Kernels() = default;

    virtual void scan(const View& values, ScanRecord* record) = 0;
    /// For two views of one shape, in any two dtypes and layouts.
    virtual void compare(const View& values, const View& reference, Deviation* record) = 0;
};

/// CUDA refused a call. The message ends with CUDA's name for the cause, such as cudaErrorMemoryAllocation.
class CudaError : public std::runtime_error
{
public:
    using std::runtime_error::runtime_error;
};

/// Throws a CudaError unless `status`, a cudaError_t, is success.
void checkCuda(int status);

/// `stream` gives a cudaStream_t of that device for each launch. A launch makes the device the thread's current one.
std::unique_ptr<Kernels> makeCudaKernels(int device, std::function<void*()> stream);

} // namespace halfwise::gpu
