#pragma once

// Between Halfwise's data and ATen's. Private to the engine, like every header here but Engine.h.

#include "core/checkpoint/Checkpoint.h"

#include <ATen/core/Tensor.h>

namespace halfwise {

at::ScalarType scalarTypeOf(DType dtype);
DType dtypeOf(at::ScalarType type);

/// Whether a plan may change the tensor: it is fp16, bf16, fp32 or fp64.
bool isConvertible(const at::Tensor& tensor);

/// Keeps a tensor's address from being used again, and not its memory.
using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

inline WeakTensor weakly(const at::Tensor& tensor)
{
    return WeakTensor(tensor.getIntrusivePtr());
}

/// The same for all views of a tensor. Null for a sparse one.
const void* storageOf(const at::Tensor& tensor);

/// What PyTorch's allocator gives, in bytes. Matrix kernels choose their order of addition by alignment.
constexpr std::size_t kAllocatedAlignment = 64;

enum class Alignment { AsAllocated, OfOneValue };

bool isUsableInPlace(const TensorData& data, Alignment alignment);
/// Stored values as a CPU tensor that nothing may write to. It uses them in place if it can.
at::Tensor storedTensor(const TensorData& data, Alignment alignment = Alignment::AsAllocated);

/// Converts a CPU tensor with the code that writes exports, keeping a dense layout as `Tensor.to` does.
/// Adds the finite values that became infinite to `overflows`.
at::Tensor convertedAsExported(const at::Tensor& tensor, DType dtype, std::uint64_t& overflows);

/// The tensor itself if its values lie next to each other in some order, otherwise a copy in which they do.
at::Tensor dense(const at::Tensor& tensor);
/// Two tensors of one shape, dense and in the same order.
std::pair<at::Tensor, at::Tensor> denseAlike(const at::Tensor& first, const at::Tensor& second);

void saveTensors(const std::filesystem::path& path, const std::vector<at::Tensor>& tensors);

} // namespace halfwise
