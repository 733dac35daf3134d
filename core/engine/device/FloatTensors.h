#pragma once

// What scanners need of ATen's tensors. The probe compiles this file against the user's PyTorch, so it includes no
// other part of the engine.

#include "core/numeric/DType.h"

#include <ATen/core/Tensor.h>

namespace halfwise {

/// Returns the dtype for one of fp16, bf16, fp32 and fp64, and nothing for any other type.
inline std::optional<DType> planDTypeOf(at::ScalarType type)
{
    switch (type) {
    case at::kHalf: return DType::Fp16;
    case at::kBFloat16: return DType::Bf16;
    case at::kFloat: return DType::Fp32;
    case at::kDouble: return DType::Fp64;
    default: return std::nullopt;
    }
}

/// Returns the tensor itself if its values are contiguous in some order of its axes, and otherwise such a copy.
inline at::Tensor dense(const at::Tensor& tensor)
{
    const at::Tensor plain =
        (tensor.layout() == at::kStrided ? tensor : tensor.to_dense()).resolve_conj().resolve_neg();
    return plain.is_non_overlapping_and_dense() ? plain : plain.contiguous();
}

/// Returns two tensors of one shape with contiguous values and equal strides, copying them if need be.
inline std::pair<at::Tensor, at::Tensor> denseAlike(const at::Tensor& first, const at::Tensor& second)
{
    const at::Tensor a = dense(first);
    const at::Tensor b = dense(second);
    return a.strides() == b.strides() ? std::pair(a, b) : std::pair(a.contiguous(), b.contiguous());
}

} // namespace halfwise
