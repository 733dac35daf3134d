#pragma once

#include "core/numeric/Deviation.h"

namespace halfwise {

/// One fused pass over `count` adjacent values and as many of a reference, each of a plan's dtype and at any alignment.
/// The result does not depend on the number of threads.
Deviation compareValues(DType dtype, const void* values, DType referenceDType, const void* reference,
                        std::size_t count);

} // namespace halfwise
