#pragma once

#include "core/probe/Provenance.h"

namespace halfwise::probe {

/// The largest magnitude in each fp16 storage of a step. It tells a product that has flushed to zero as a whole, and so
/// leaves no small values to judge by, from one that has a factor of zero.
class Magnitudes
{
public:
    void note(const Scanned& scanned)
    {
        if (scanned.tensor.dtype == DType::Fp16)
            m_largest[scanned.tensor.storage] = scanned.values.absMax();
    }

    bool hasVanished(const OperatorCall& call, const Scanned& result) const
    {
        if (result.tensor.dtype != DType::Fp16 || result.values.zeros < result.values.count ||
            call.operands.size() != 2)
            return false;
        const double product = largestOf(call.operands[0]) * largestOf(call.operands[1]);
        return (call.op.traits.accumulatesWide || call.op.name.starts_with("aten.mul.")) && product > 0 &&
               product < limitsOf(DType::Fp16).smallestSubnormal;
    }

    void forgetAllBut(const std::unordered_map<const void*, int>& weights)
    {
        std::erase_if(m_largest, [&](const auto& entry) { return !weights.contains(entry.first); });
    }

private:
    double largestOf(const TensorRef& tensor) const
    {
        const auto found = m_largest.find(tensor.storage);
        return found == m_largest.end() ? 0 : found->second;
    }

    std::unordered_map<const void*, double> m_largest;
};

} // namespace halfwise::probe
