#pragma once

#include "core/numeric/DType.h"

#include <compare>
#include <vector>

namespace halfwise {

/// A format below 16 bits for the weight of a linear layer: a code for each value, and scales that values share. The
/// definitions are those of compressed-tensors, and docs/plans.md lists them.
struct LowBitFormat {
    enum class Element : std::uint8_t { Integer, E4M3, E2M1 };
    /// Which values share a scale, and what kind of number that is.
    enum class Scaling : std::uint8_t {
        Tensor,
        Block,   ///< A square of `kBlockSide` rows and columns.
        Channel, ///< A row.
        Group,
        Mx, ///< A group, with a power of 2.
        Nv, ///< A group, with an E4M3 number that is divided by one global scale.
    };
    static constexpr std::uint32_t kBlockSide = 128;
    /// The names of all formats, for a sentence.
    static constexpr std::string_view kNames =
        "int8, fp8, int4, intB_channel, intB_gN or intB_gN_asym with B from 2 to 8, fp8_tensor, fp8_channel, "
        "fp8_block, mxfp8, mxfp4 or nvfp4, each also with +a";

    std::uint8_t bits = 8;
    Element element = Element::Integer;
    Scaling scaling = Scaling::Channel;
    std::uint32_t group = 0; ///< The neighbours in a row that share a scale, or 0 for the whole row.
    bool isAsymmetric = false;
    bool roundsInputs = false; ///< True if the layer also quantises its input on each call: the "+a" of the name.

    /// Reads a long or a short name in any letter case. Returns nothing for any other text.
    static std::optional<LowBitFormat> named(std::string_view text);
    /// As `named`, and throws a bad-input error that lists the formats.
    static LowBitFormat parse(std::string_view text);
    /// Reads names with commas between, and drops those that repeat.
    static std::vector<LowBitFormat> parseList(std::string_view text);
    /// Returns the long name, such as "int4_g128_asym" or "fp8_channel+a".
    std::string name() const;
    /// Returns a sentence on what the format stores, for tooltips.
    std::string description() const;

    LowBitFormat weightsOnly() const;
    /// Returns the format that "+a" gives to a layer's input, in which each token is a row.
    LowBitFormat ofInputs() const;

    bool fits(std::uint64_t width) const { return group == 0 || width % group == 0; }
    std::uint64_t groupWidth(std::uint64_t width) const { return group == 0 ? width : group; }
    std::uint64_t groupsIn(std::uint64_t width) const { return group == 0 ? 1 : width / group; }
    /// Returns whether a scale depends on the peak of the whole tensor.
    bool needsPeak() const { return scaling == Scaling::Tensor || scaling == Scaling::Nv; }
    /// Returns whether compressed-tensors unpacks the format to bf16, whatever the model's dtype.
    bool unpacksToBf16() const { return scaling == Scaling::Mx || scaling == Scaling::Nv; }
    /// Returns the bits for each value of a large weight in a half dtype, with its share of the scales.
    double bitsPerValue() const;

    auto operator<=>(const LowBitFormat&) const = default; // NOLINT(modernize-use-nullptr): it misreads the 0
};

} // namespace halfwise
