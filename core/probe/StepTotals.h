#pragma once

#include "core/probe/StepPart.h"

namespace halfwise::probe {

/// Sums up the tensors of one step, by module and role.
class StepTotals
{
public:
    /// Adds an operator's result, of which the operator itself made `overflow` values infinite.
    void addActivations(std::size_t module, DType dtype, const Statistics& values, std::uint64_t overflow);
    /// Adds gradients. With `estimatesFlush`, those in fp16 that have flushed to zero are estimated from the smallest
    /// that are left.
    void addGradients(std::size_t module, StepPart::Role role, DType dtype, const Statistics& values,
                      bool estimatesFlush);
    /// Counts the gradients that a cast to fp16 flushes, from their values before it.
    void addCastToFp16(std::size_t module, const Statistics& before);
    /// Counts gradients that have all flushed to zero, after `addGradients` has had them.
    void addVanished(std::size_t module, std::uint64_t count);
    /// Forgets the parameters' gradients, to which another backward pass has added.
    void dropParameterGradients();
    /// Returns the totals, and starts afresh.
    std::vector<StepPart::Measure> take();

private:
    struct Entry {
        StepPart::Totals totals;
        std::array<std::uint64_t, kExponentBins> exponents{};
    };

    Entry& entryOf(std::size_t module, StepPart::Role role);
    Entry& add(std::size_t module, StepPart::Role role, DType dtype, const Statistics& values);

    std::vector<Entry> m_entries;         ///< In the order of their first tensors.
    std::vector<std::uint32_t> m_numbers; ///< By module and role, one more than the entry's index, or 0.
};

} // namespace halfwise::probe
