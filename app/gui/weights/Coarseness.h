#pragma once

#include "core/plan/tree/ModuleTree.h"

#include <QString>

namespace halfwise {

/// Returns the bits that a file spends on each value of a tensor, with its scales.
double bitsPerValue(const StoredTensor& tensor);

/// The tensors of a quantised checkpoint that have the fewest bits per value.
struct Coarseness {
    std::string encoding; ///< The name of their format.
    QString summary;      ///< Sentences that name them, and the other formats.

    /// Returns nothing for a checkpoint without quantised tensors.
    static std::optional<Coarseness> of(const ModuleTree& tree);
};

} // namespace halfwise
