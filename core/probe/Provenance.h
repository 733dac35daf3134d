#pragma once

#include "core/probe/Fault.h"
#include "core/probe/Places.h"

namespace halfwise::probe {

/// The beginning of some inf or NaN values.
struct Cause {
    Site site;
    Beginning beginning = Beginning::Computed;
    DType dtype = DType::Fp32;
    std::uint64_t count = 0;
    bool isNan = false;
    bool followsMask = false;
    /// True for an infinity that programs make on purpose, as in a mask or the logarithm of zero.
    bool mayBeMeant = false;
    std::uint64_t serial = 0; ///< Grows with each new cause.

    /// True if it was taken for the next batch's, and is the update's if it reaches the gradients or the weights.
    bool mayBeOfUpdate() const { return beginning == Beginning::Input && site.followsBackward; }
    Cause ofUpdate() const;
    Fault faultFor(Symptom symptom, std::size_t step) const;
};
using CausePointer = std::shared_ptr<const Cause>;

/// A tensor that has been scanned.
struct Scanned {
    const TensorRef& tensor;
    const Statistics& values;
    /// Null if the scan came at once. Otherwise the operator's tensors may be gone, and cannot be read any more.
    const Pin& pin;
};

/// Follows inf and NaN from operands to results, so that a tensor which holds any can tell where they began. It keeps
/// one entry for each storage that has such values or a mask, and nothing for any other.
class Provenance
{
public:
    /// What an operator's result shows.
    struct Flow {
        CausePointer cause;    ///< The cause of the result's inf or NaN, or null if it is finite.
        bool isNew = false;    ///< True if the operator itself is that cause.
        CausePointer absorbed; ///< For a finite result, the cause of an operand's inf or NaN.
        bool isZeroed = false; ///< True if the absorbed value is an infinite sum, by which the operator divides.
    };

    explicit Provenance(Host& host) : m_host(host) {}

    Flow follow(const Site& site, const OperatorCall& call, const Scanned& result);
    /// Returns the cause of a tensor's inf or NaN, or null if it is finite. If neither the tensor nor one of the
    /// `sources` that it was made from has a cause, one begins at `site`.
    CausePointer explain(const Site& site, Beginning otherwise, const Scanned& scanned, Tensors sources = {});
    /// Does the same for a result of compiled code. `suspect` is an earlier cause in that code, or null.
    void explainCompiled(const Site& site, const Scanned& scanned, const CausePointer& suspect);
    /// Does the same for an input, a weight or a buffer that a model is given. Whatever no model has made begins there.
    CausePointer explainGiven(const Site& site, Beginning beginning, const Scanned& scanned);
    /// Forgets the cause of a storage that a finite tensor covers.
    void markFinite(const Scanned& scanned);
    /// Returns true if the storage has not been freed, or filled with finite values, since it was seen with others.
    bool holdsNonFinite(const void* storage) const;
    /// Forgets the storages that have been freed, and those of gradients, which a program overwrites in parts.
    void endStep();

private:
    struct Taint {
        CausePointer cause; ///< Null for a finite mask.
        bool hasNan = false;
        bool isSum = false; ///< True if the values come from a reduction over the cause's values.
        bool isGradient = false;
        Pin pin;
    };

    const Taint* taintOf(const TensorRef& tensor) const;
    /// Returns the entry of the operand that best accounts for inf or NaN in a result, or null.
    const Taint* strongestAmong(Tensors operands) const;
    Cause newCause(const Site& site, const OperatorCall& call, const Scanned& result) const;
    /// Returns the cause for the first operand whose inf or NaN the probe did not see being made.
    std::optional<Cause> unseenOperand(const Site& site, Tensors operands, const Statistics& result) const;
    CausePointer begin(Cause cause, const Scanned& scanned, bool isSum = false);
    void mark(const Scanned& scanned, CausePointer cause, bool isSum, Phase phase);

    Host& m_host;
    std::unordered_map<const void*, Taint> m_taints;
    std::size_t m_sizeToSweep = 0;
    std::uint64_t m_serial = 0;
};

} // namespace halfwise::probe
