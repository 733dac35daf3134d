#pragma once

#include "core/engine/exec/Tensors.h"
#include "core/numeric/Deviation.h"
#include "core/numeric/Statistics.h"

namespace halfwise {

/// Takes the statistics of many tensors. A GPU's arrive all at once at the end, so that a pass never waits for them.
class Scanner
{
public:
    using Ticket = std::size_t;
    using Factory = std::function<std::unique_ptr<Scanner>()>;

    virtual ~Scanner() = default;

    virtual Ticket add(const at::Tensor& tensor) = 0;
    /// For two floating tensors of one shape. These tickets are counted apart from those of `add`.
    virtual Ticket compare(const at::Tensor& value, const at::Tensor& reference) = 0;
    /// Whether results are known only after `collect`.
    virtual bool defers() const = 0;
    /// Null if the scanner defers. Valid until the next call.
    virtual const Statistics* peek(Ticket ticket) const = 0;
    /// Every result of `add`, by ticket. The scanner holds none afterwards.
    virtual std::vector<Statistics> collect() = 0;
    /// The same for `compare`.
    virtual std::vector<Deviation> collectDeviations() = 0;
};

/// Scans on the CPU, copying a tensor there if need be.
std::unique_ptr<Scanner> makeHostScanner();
/// Scans with our CUDA kernel on LibTorch's current stream. Null in a build that has no kernel.
std::unique_ptr<Scanner> makeCudaScanner(at::Device device);

/// One tensor's statistics, at once.
Statistics scanNow(const Scanner::Factory& factory, const at::Tensor& tensor);

} // namespace halfwise
