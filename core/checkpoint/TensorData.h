#pragma once

#include "core/base/MappedFile.h"
#include "core/numeric/DType.h"

#include <functional>
#include <string>
#include <vector>

namespace halfwise {

/// Values travel in pieces of at most this size, which is what keeps memory constant.
constexpr std::size_t kPieceBytes = std::size_t{4} << 20U;

using ByteSink = std::function<void(Bytes piece)>;

/// Throws if the zip entry that holds some bytes does not fit its checksum. It reads all of that entry, once.
using ChecksumCheck = std::function<void()>;

/// A run of bytes in a file: mapped, or compressed and then inflated on each read.
struct Storage {
    Storage() = default;
    Storage(SharedBytes content) : size(content.bytes.size()), mapped(std::move(content)) {}

    std::uint64_t size = 0;
    SharedBytes mapped;
    /// In the place of `mapped`. Every piece but the last has `kPieceBytes`.
    std::function<void(std::uint64_t offset, std::uint64_t length, const ByteSink&)> inflate;
    ChecksumCheck checksum; ///< empty where the file has none. `read` and `whole` call it

    Storage part(std::uint64_t offset, std::uint64_t length) const;
    void read(const ByteSink& consume) const;
    /// A large compressed one is inflated into a scratch file, and not into memory.
    SharedBytes whole() const;
    /// For a header, which is to be read without the values that follow it.
    Storage unchecked() const;
};

/// A tensor's values where they lie, usually in a mapped file.
struct TensorData {
    DType dtype = DType::Fp32;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides; ///< in values
    Bytes bytes;                       ///< from the first value to the end of the last; empty with `decode`
    std::shared_ptr<const void> owner; ///< keeps `bytes` valid
    /// Does the work of `read` for values that are not stored as they are.
    std::function<void(const ByteSink&)> decode;
    ChecksumCheck checksum; ///< empty where the file has none

    /// Checks that the tensor lies within `storage`, at `offset` values from its start. Empty strides mean row-major.
    /// `subject` names the tensor in an error.
    static TensorData within(const Storage& storage, DType dtype, std::vector<std::int64_t> shape,
                             std::vector<std::int64_t> strides, std::int64_t offset, std::string_view subject);
    /// Checks the shape alone.
    static TensorData decoded(std::function<void(const ByteSink&)> decode, DType dtype, std::vector<std::int64_t> shape,
                              std::string_view subject);

    std::uint64_t count() const;
    std::uint64_t byteCount() const { return byteSize(dtype, count()); }
    /// How many values of its storage it spans, from its first to its last.
    std::uint64_t extent() const;
    bool isRowMajor() const;
    /// Throws if the values are known to be damaged. `read` does that itself; call it before using `bytes`.
    void verify() const;
    /// Hands over the values in row-major order, in pieces that split none. Any thread may call it.
    void read(const ByteSink& consume) const;
    /// The same tensor, with its values in `bytes`.
    TensorData inMemory() const;
    /// The same tensor, with each piece edited on its way out.
    TensorData edited(std::function<void(std::span<std::byte>)> edit) const;
};

/// Refuses values that would take far longer to read than the size of their file suggests.
void checkExpansion(std::uint64_t valueBytes, std::uint64_t storedBytes, std::string_view subject);

struct Statistics;

/// For the four dtypes of a plan.
Statistics scanTensor(const TensorData& data);

} // namespace halfwise
