#pragma once

#include <string_view>

namespace halfwise {

/// What a model does with a tensor, as far as its name tells.
enum class TensorUse {
    Unknown,
    Weight,      ///< learned, and multiplied with activations
    Bias,        ///< added to activations, as a mean is too
    Adapter,     ///< the weight of a LoRA or its kin
    Scale,       ///< a factor for each channel, or a variance to which an epsilon is added
    Divisor,     ///< no value of it may become zero
    RouterBias,  ///< its differences choose among experts
    Table,       ///< a schedule, or positions
    Frequencies, ///< of a position encoding
};

TensorUse useOf(std::string_view name);

} // namespace halfwise
