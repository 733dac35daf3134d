#pragma once

#include <string_view>

namespace halfwise {

/// The role of a tensor in its model, as `useOf` guesses it from the tensor's name.
enum class TensorUse {
    Unknown,
    Weight,      ///< A learned tensor that is multiplied with activations.
    Bias,        ///< A tensor that is added to activations, such as a bias or a mean.
    Adapter,     ///< The weight of a LoRA or a similar adapter.
    Scale,       ///< A factor for each channel, or a variance to which an epsilon is added.
    Divisor,     ///< A tensor that the model divides by, so that no value may become zero.
    RouterBias,  ///< A router's bias, whose differences choose among experts.
    Table,       ///< A tensor of looked-up values, such as a noise schedule or positions.
    Frequencies, ///< The frequencies of a position encoding.
};

TensorUse useOf(std::string_view name);

} // namespace halfwise
