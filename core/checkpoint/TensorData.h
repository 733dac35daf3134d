#pragma once

#include "core/base/MappedFile.h"
#include "core/numeric/DType.h"

#include <functional>
#include <string>
#include <vector>

namespace halfwise {

/// The largest piece in which a tensor's values are read, which keeps memory use constant.
constexpr std::size_t kPieceBytes = std::size_t{4} << 20U;

using ByteSink = std::function<void(Bytes piece)>;

/// A function that throws if a zip entry does not match its checksum. The first call reads the whole entry.
using ChecksumCheck = std::function<void()>;

/// A range of bytes in a file, which is either mapped, or compressed and inflated on each read.
struct Storage {
    Storage() = default;
    Storage(SharedBytes content) : size(content.bytes.size()), mapped(std::move(content)) {}

    std::uint64_t size = 0;
    SharedBytes mapped;
    /// Reads a range of a compressed storage, for which `mapped` is empty. Every piece but the last has `kPieceBytes`.
    std::function<void(std::uint64_t offset, std::uint64_t length, const ByteSink&)> inflate;
    ChecksumCheck checksum; ///< Verifies the stored bytes for `read` and `whole`. Empty if the file has no checksum.

    Storage part(std::uint64_t offset, std::uint64_t length) const;
    void read(const ByteSink& consume) const;
    /// Returns the storage's bytes as one range. A large compressed storage is inflated into a scratch file.
    SharedBytes whole() const;
    /// Returns this storage without its checksum, so that a header can be read without the values that follow it.
    Storage unchecked() const;
};

/// A tensor's dtype, shape and values. The values stay where they are stored, usually in a mapped file.
struct TensorData {
    DType dtype = DType::Fp32;
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides; ///< The strides, counted in values and not in bytes.
    Bytes bytes; ///< The tensor's memory, from its first value to the end of its last. Empty if `decode` is set.
    std::shared_ptr<const void> owner; ///< The object that keeps `bytes` valid.
    /// Produces the tensor's values if they cannot be used in place, as when they are compressed or byte-swapped.
    std::function<void(const ByteSink&)> decode;
    ChecksumCheck checksum; ///< Verifies the tensor's stored bytes. Empty if the file has no checksum.

    /// Returns a view of `storage` that starts `offset` values in, or throws if it does not fit. Empty strides mean
    /// row-major. `subject` names the tensor in errors.
    static TensorData within(const Storage& storage, DType dtype, std::vector<std::int64_t> shape,
                             std::vector<std::int64_t> strides, std::int64_t offset, std::string_view subject);
    /// Returns a tensor whose values come from `decode`, or throws if the shape is impossible.
    static TensorData decoded(std::function<void(const ByteSink&)> decode, DType dtype, std::vector<std::int64_t> shape,
                              std::string_view subject);

    std::uint64_t count() const;
    std::uint64_t byteCount() const { return byteSize(dtype, count()); }
    /// Returns how many values of its storage the tensor spans, from its first value to its last.
    std::uint64_t extent() const;
    bool isRowMajor() const;
    /// Throws if the tensor's values fail their checksum. `read` checks by itself; call this before using `bytes`.
    void verify() const;
    /// Passes the tensor's values to `consume` in row-major order, in pieces that split no value. Thread-safe.
    void read(const ByteSink& consume) const;
    /// Returns this tensor with its values in `bytes`, decoding them if need be.
    TensorData inMemory() const;
    /// Returns this tensor with `edit` applied to each piece that is read from it.
    TensorData edited(std::function<void(std::span<std::byte>)> edit) const;
};

/// Throws if a file describes far more bytes of values than it stores, since reading them could take hours.
void checkExpansion(std::uint64_t valueBytes, std::uint64_t storedBytes, std::string_view subject);

struct Statistics;

/// Computes the statistics of a tensor whose dtype is among `kPlanDTypes`.
Statistics scanTensor(const TensorData& data);

} // namespace halfwise
