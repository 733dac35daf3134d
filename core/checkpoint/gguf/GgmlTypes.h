#pragma once

#include "core/numeric/DType.h"

namespace halfwise {

/// One of ggml's tensor types. A row is a sequence of blocks, each with its own scales and codes.
struct GgmlType {
    std::uint32_t id;
    std::string_view name;
    std::size_t blockValues;
    std::size_t blockBytes;
    /// Writes the values of one block. Null for a plain dtype, and for a type whose codes index a table of ggml's.
    void (*decode)(const std::uint8_t* block, float* values) = nullptr;

    /// Returns the dtype of a type that is not quantised.
    std::optional<DType> dtype() const { return blockValues == 1 ? dtypeFromName(name) : std::nullopt; }
};

/// Returns the type with a number that a GGUF file gives, or null for one that Halfwise does not know.
const GgmlType* ggmlTypeWithId(std::uint32_t id);

} // namespace halfwise
