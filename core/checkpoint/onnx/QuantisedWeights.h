#pragma once

// ONNX marks no tensor as quantised. The operators that read a tensor say which scales go with it.

#include "core/checkpoint/encoded/ScaledCodes.h"
#include "core/checkpoint/onnx/Values.h"

#include <set>

namespace halfwise::onnx {

struct QuantisedWeight {
    std::string typeName;
    TensorData values;
};

/// The quantised weights of a model. Each key is the index of one of its tensors.
struct QuantisedWeights {
    std::map<std::size_t, QuantisedWeight> decoded;
    /// The weights whose layout is unknown, or whose scales are computed or differ from one operator to the next.
    std::set<std::size_t> undecoded;
    std::set<std::size_t> scales; ///< The scales and zero points of those weights.
};

/// `values` has an entry for each of the model's tensors, and `fileName` is for errors.
QuantisedWeights findQuantisedWeights(const Model& model, const std::vector<std::optional<StoredValues>>& values,
                                      const std::string& fileName);

} // namespace halfwise::onnx
