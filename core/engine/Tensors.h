#pragma once

// Between Halfwise's data and ATen's. Private to the engine, like every header here but Engine.h.

#include "core/checkpoint/Checkpoint.h"

#include <ATen/core/Tensor.h>

namespace halfwise {

at::ScalarType scalarTypeOf(DType dtype);
DType dtypeOf(at::ScalarType type);

/// Whether a plan may change the tensor: it is fp16, bf16, fp32 or fp64.
bool isConvertible(const at::Tensor& tensor);

/// Stored values as a CPU tensor that nothing may write to. It uses them in place where their alignment allows.
at::Tensor storedTensor(const TensorData& data);

/// Converts a CPU tensor with the code that writes exports, keeping a dense layout as `Tensor.to` does.
/// Adds the finite values that became infinite to `overflows`.
at::Tensor convertedAsExported(const at::Tensor& tensor, DType dtype, std::uint64_t& overflows);

/// The tensor itself if its values lie next to each other in some order, otherwise a copy in which they do.
at::Tensor dense(const at::Tensor& tensor);
/// Two tensors of one shape, dense and in the same order.
std::pair<at::Tensor, at::Tensor> denseAlike(const at::Tensor& first, const at::Tensor& second);

void saveTensors(const std::filesystem::path& path, const std::vector<at::Tensor>& tensors);

} // namespace halfwise
