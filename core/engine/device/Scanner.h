#pragma once

#include "core/engine/device/FloatTensors.h"
#include "core/numeric/Deviation.h"
#include "core/numeric/Statistics.h"

namespace halfwise {

/// Computes the statistics of many tensors. On a GPU they are read back together at the end, so that a pass never waits
/// for them.
class Scanner
{
public:
    using Ticket = std::size_t;
    using Factory = std::function<std::unique_ptr<Scanner>()>;

    virtual ~Scanner() = default;

    /// Starts a scan of the tensor, and returns the index that its statistics will have in `collect`.
    virtual Ticket add(const at::Tensor& tensor) = 0;
    /// Starts a comparison of two floating tensors of one shape, and returns its index in `collectDeviations`.
    virtual Ticket compare(const at::Tensor& value, const at::Tensor& reference) = 0;
    /// Returns true if statistics are known only after `collect`, as on a GPU.
    virtual bool defers() const = 0;
    /// Returns one scan's statistics, valid until the next call, or null if the scanner defers its results.
    virtual const Statistics* peek(Ticket ticket) const = 0;
    /// Returns the statistics of every tensor given to `add`, indexed by ticket, and forgets them.
    virtual std::vector<Statistics> collect() = 0;
    /// Returns the result of every call of `compare`, indexed by ticket, and forgets them.
    virtual std::vector<Deviation> collectDeviations() = 0;
};

/// Returns a scanner that works on the CPU, and copies a tensor there if need be.
std::unique_ptr<Scanner> makeHostScanner();
/// Returns a scanner that runs Halfwise's CUDA kernel on LibTorch's current stream, or null in a build without CUDA.
std::unique_ptr<Scanner> makeCudaScanner(at::Device device);

/// Scans one tensor and waits for its statistics.
Statistics scanNow(const Scanner::Factory& factory, const at::Tensor& tensor);

} // namespace halfwise
