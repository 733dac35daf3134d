#pragma once

#include "core/analysis/Differences.h"
#include "core/engine/device/Scanner.h"
#include "core/engine/exec/Executor.h"

namespace halfwise {

/// Computes relative L2 distances from a reference on the tensors' own device, and reads them back all at once.
/// Elements that the reference masks out (minus infinity, or the lowest float) are left out.
class Distances
{
public:
    explicit Distances(const Scanner::Factory& scanner) : m_scanner(scanner()) {}

    /// Starts a comparison under `key`. Does nothing unless both tensors are floating and have one shape.
    void add(std::size_t key, const at::Tensor& value, const at::Tensor& reference);
    /// Returns the largest distance for each key. It is infinite if a value is inf or NaN where the reference is
    /// finite.
    std::map<std::size_t, double> collect();

private:
    /// A pair of tensors that has been compared. One module's result is the next one's argument, and is not compared
    /// twice.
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

/// Measures each of a model's outputs against the reference's. `reference` is null in a run that has none.
std::vector<MeasuredOutput> measureOutputs(const std::vector<at::Tensor>& outputs,
                                           const std::vector<at::Tensor>* reference, const Scanner::Factory& scanner);

/// Returns the inputs of the executor's batch whose values change when they are cast on entering the model.
std::vector<InputCast> measureInputCasts(Executor& executor, const Batch& batch, const Scanner::Factory& scanner);

/// Returns a boolean tensor of the elements that an output's error leaves out: those where the reference is inf, NaN or
/// as hugely negative as an attention mask.
at::Tensor maskedOutIn(const at::Tensor& reference);

/// Returns true if every value differs from the fp32 one by at most 1% of (its fp32 magnitude + the fp32 result's RMS).
/// With `allowMasks`, an element that is hugely negative in both tensors counts as equal.
bool agreesValueByValue(const at::Tensor& value, const at::Tensor& wide, bool allowMasks);

} // namespace halfwise
