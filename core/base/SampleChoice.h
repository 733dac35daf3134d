#pragma once

#include "core/base/Json.h"

#include <cstdint>
#include <optional>
#include <vector>

namespace halfwise {

/// Which samples of the user's data the batches of a capture hold.
struct SampleChoice {
    std::vector<std::uint64_t> used; ///< Indices from 0, in the order of the batches.
    std::optional<std::uint64_t> of; ///< How many samples the data has. Absent if it was not read to its end.
};
HALFWISE_DECLARE_JSON(SampleChoice);

} // namespace halfwise
