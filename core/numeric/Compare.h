#pragma once

#include "core/numeric/Deviation.h"

namespace halfwise {

/// Measures how far `count` contiguous values are from their reference, in one pass. Both dtypes must be among
/// `kPlanDTypes`, and the pointers may have any alignment. The result does not depend on the number of threads.
Deviation compareValues(DType dtype, const void* values, DType referenceDType, const void* reference,
                        std::size_t count);

} // namespace halfwise
