#pragma once

#include "core/engine/exec/Tensors.h"

#include <ATen/core/ivalue.h>

namespace halfwise {

/// An operator's arguments or results, boxed.
using Values = std::vector<c10::IValue>;

/// The defined tensors among the values, those in lists included.
std::vector<at::Tensor> tensorsIn(const Values& values);
/// Those of them that a plan may change.
std::vector<at::Tensor> floatsIn(const Values& values);

/// A copy in which `change` has replaced each floating tensor. Lists are new, since a boxed call consumes them.
Values mapFloats(const Values& values, const std::function<at::Tensor(const at::Tensor&)>& change);
Values castFloats(const Values& values, at::ScalarType type);

/// Such as "fp16[2, 64], fp32[64]", for messages.
std::string describeTensors(const Values& values);

} // namespace halfwise
