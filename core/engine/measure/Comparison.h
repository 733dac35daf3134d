#pragma once

#include "core/analysis/Differences.h"
#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Executor.h"

namespace halfwise {

/// Relative L2 distances from a reference, computed where the tensors are and read back all at once.
/// Places that the reference masks out (minus infinity, or the lowest float) are left out.
class Distances
{
public:
    explicit Distances(const Scanner::Factory& scanner) : m_scanner(scanner()) {}

    /// Does nothing unless both are floating tensors of one shape.
    void add(std::size_t key, const at::Tensor& value, const at::Tensor& reference);
    /// The worst for each key. A value that is not finite where the reference is makes it infinite.
    std::map<std::size_t, double> collect();

private:
    /// A result becomes the next module's argument, and needs no second comparison while it stays the same.
    struct Compared {
        WeakTensor value;
        WeakTensor reference;
        std::pair<std::int64_t, std::int64_t> versions;
        Scanner::Ticket ticket;
    };

    std::unique_ptr<Scanner> m_scanner;
    std::vector<std::pair<std::size_t, Scanner::Ticket>> m_pairs;
    std::map<std::pair<const void*, const void*>, Compared> m_compared;
};

/// One entry for each output. `reference` is null in a run that has none.
std::vector<MeasuredOutput> measureOutputs(const std::vector<at::Tensor>& outputs,
                                           const std::vector<at::Tensor>* reference, const Scanner::Factory& scanner);

/// The inputs of the executor's batch that change when they enter the model.
std::vector<InputCast> measureInputCasts(Executor& executor, const Batch& batch, const Scanner::Factory& scanner);

/// The places that an output's error leaves out: those that the reference masks, or where it is not finite.
at::Tensor maskedOutIn(const at::Tensor& reference);

/// Whether every value is within 1% of (the fp32 value's size + the fp32 result's RMS).
/// With `allowMasks`, a place that is hugely negative in both counts as masked out, and so as right.
bool agreesValueByValue(const at::Tensor& value, const at::Tensor& wide, bool allowMasks);

} // namespace halfwise
