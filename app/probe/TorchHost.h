#pragma once

#include "core/probe/Host.h"
#include "gpu/Kernels.h"

namespace halfwise::probe {

/// The probe's ATen part. It is a library of its own, since it must be compiled against the program's PyTorch.
class TorchHost : public Host
{
public:
    /// Returns the tensor whose `_cdata` in Python is this address, which may be null.
    virtual TensorRef describe(const void* address) const = 0;
    /// Starts reporting the operators of all threads to `observer`, or stops that if it is null.
    virtual void observe(Observer* observer) = 0;
};

// The probe's main library defines these two for the ATen part.

/// Scans values in the CPU's memory.
Statistics scanInMemory(DType dtype, const void* values, std::uint64_t count);
/// Returns the CUDA kernels for a GPU, or null in a build without them.
std::unique_ptr<gpu::Kernels> makeKernelsIfBuilt(int device, std::function<void*()> stream);

} // namespace halfwise::probe

/// Returns a new host, which is never destroyed. With `defersOnCpu`, it treats the CPU as it does a GPU.
extern "C" halfwise::probe::TorchHost* halfwiseMakeHost(bool defersOnCpu);
