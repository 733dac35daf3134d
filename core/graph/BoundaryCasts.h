#pragma once

#include "core/plan/Resolution.h"

namespace halfwise {

/// The dtypes that the floating-point arguments and results of one module call are cast to, if they are.
struct BoundaryCasts {
    std::optional<DType> arguments;
    std::optional<DType> results;
};

/// Returns the casts that a plan puts around a module's call. `isRoot` marks the call of the model from outside.
inline BoundaryCasts castsAround(const Resolution& resolution, std::size_t module, std::size_t caller, bool isRoot)
{
    const DType inner = resolution.dtypeOf(module);
    const DType outer = resolution.dtypeOf(caller);
    const bool planned = resolution.reached[module] || resolution.reached[caller];
    const bool casts = planned && (isRoot || inner != outer);
    const bool leavesAutocast =
        resolution.autocast && !resolution.autocastOf(module) && (isRoot || resolution.autocastOf(caller));
    return {casts || leavesAutocast ? std::optional(inner) : std::nullopt,
            casts && !isRoot ? std::optional(outer) : std::nullopt};
}

} // namespace halfwise
