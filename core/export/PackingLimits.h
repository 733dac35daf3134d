#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/numeric/lowbit/LowBitFormat.h"

#include <set>

namespace halfwise {

/// What a capture knows of the ways in which transformers fails to load its model from a compressed-tensors folder.
class PackingLimits
{
public:
    explicit PackingLimits(const Checkpoint& checkpoint);

    /// Returns whether there is any limit. Then only the model, and no bare checkpoint, can tell what is safe.
    bool any() const { return !m_plainWeights.empty() || !m_joined.empty(); }
    bool allows(const std::string& layer, const LowBitFormat& format) const;
    /// Throws a bad-input error unless the layer can be loaded in the format.
    void check(const std::string& layer, const LowBitFormat& format) const;
    /// Throws a bad-input error if the model cannot be loaded with any format.
    void checkModel() const;

private:
    std::set<std::string> m_plainWeights; ///< The layers whose codes have to be a tensor named "weight".
    std::vector<std::string> m_joined;    ///< The parameters that the loader makes from several in the checkpoint.
};

} // namespace halfwise
