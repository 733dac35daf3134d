#pragma once

#include "core/engine/exec/Tensors.h"
#include "core/graph/Graph.h"

namespace halfwise {

/// Returns the indices of the rows of `values` that belong to real tokens, with a row for each position along all axes
/// but the last. The result is undefined if the batch has no padding, or its "attention_mask" is not of that shape.
at::Tensor unpaddedRowsOf(const at::Tensor& values, const Batch& batch);

/// Returns `values` as a matrix of those rows.
at::Tensor withoutPadding(const at::Tensor& values, const Batch& batch);

} // namespace halfwise
