#pragma once

#include "core/checkpoint/Checkpoint.h"
#include "core/numeric/lowbit/Quantise.h"

namespace halfwise {

using RowsSink = std::function<void(const QuantisedRows& band)>;

/// How one weight gets its codes. Runs and exports both take them from here.
struct Quantisation {
    /// A weight that counts towards NVFP4's global scale, with the dtype of its layer.
    using Sibling = std::pair<const StoredTensor*, DType>;

    LowBitFormat format;
    DType dtype = DType::Bf16;     ///< The layer's dtype, which the weight is cast to first.
    std::vector<Sibling> siblings; ///< For NVFP4, the weights that share one global scale, this one included.
    bool isCalibrated = false;     ///< True if the codes come from GPTQ, and not from rounding to nearest.
    std::string codesFile;         ///< The file with the codes of GPTQ, once they have been made.

    /// Returns a text that differs between any two ways of quantising one weight that can give other codes.
    std::string key() const;
    /// Reads the weights that the scales depend on, if there are any.
    Quantiser quantiserFor(const StoredTensor& weight) const;
    /// Passes the codes to `consume` a band of rows at a time, in constant memory. Each band but the last has a
    /// multiple of 128 rows. Throws a bad-input error if the weight holds inf or NaN in its dtype.
    void read(const StoredTensor& weight, const RowsSink& consume) const;
    /// Measures what rounding to nearest does to the weight. `importance` is null, or has a factor for each value.
    RoundingEffect measure(const StoredTensor& weight, const float* importance = nullptr) const;

    bool operator==(const Quantisation&) const = default;
};

/// Rounds rows of a weight to nearest. Throws as `Quantisation::read` does.
void quantiseRowsOf(const StoredTensor& weight, const Quantiser& quantiser, const void* values, std::size_t rows,
                    QuantisedRows& result);

/// Writes the codes of a whole weight for `Quantisation::codesFile`. docs/formats.md describes the file.
void saveCodes(const std::filesystem::path& path, const QuantisedRows& weight);

} // namespace halfwise
