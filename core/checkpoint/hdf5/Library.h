#pragma once

// HDF5's C library, with owned identifiers and with errors as exceptions.

#include "core/base/MappedFile.h"

#include <hdf5.h>

#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace halfwise {
class AtomicFile;
}

namespace halfwise::hdf5 {

/// Not every build of the library is safe for threads, so each call is made under this. It may be taken twice.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// Closes any kind of identifier.
class Id
{
public:
    explicit Id(hid_t id = -1) : m_id(id) {}
    Id(Id&& other) noexcept : m_id(std::exchange(other.m_id, -1)) {}
    Id& operator=(Id other) noexcept
    {
        std::swap(m_id, other.m_id);
        return *this;
    }
    ~Id();

    operator hid_t() const { return m_id; }

private:
    hid_t m_id;
};

/// The library reads and writes through a driver of ours. So it never sees a source that has changed, and never learns
/// of a full disk, after which it could not close the file.
class File
{
public:
    /// `content` is all of `source`, or a part or an inflated part of it.
    File(SharedBytes content, std::shared_ptr<const MappedFile> source);
    /// `creation` is a list of file creation properties.
    File(AtomicFile& output, hid_t creation);
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    operator hid_t() const { return m_id; }
    const std::string& name() const { return m_name; }
    const SharedBytes& content() const { return m_medium.content; }
    /// Every other identifier in it must be closed.
    void finish();

    /// Passes on the result of a call, or throws its failure.
    template <class Result>
    Result check(Result result) const
    {
        if (result < 0 || m_medium.failure)
            fail();
        return result;
    }
    Id own(hid_t id) const
    {
        Id owned(id);
        check(id);
        return owned;
    }

    /// Of a group, in the order of their creation where the file keeps that.
    std::vector<std::string> linksOf(hid_t group) const;
    std::vector<std::string> attributesOf(hid_t object) const;
    /// Tells an object from all others in the file.
    hobj_ref_t addressOf(hid_t object) const;
    /// UTF-8 of any length.
    Id textType() const;
    /// Empty unless the attribute is a single text.
    std::string textAttribute(hid_t object, const std::string& name) const;
    void setTextAttribute(hid_t object, const std::string& name, const std::string& text) const;

    struct Medium {
        SharedBytes content;
        std::shared_ptr<const MappedFile> source;
        AtomicFile* output = nullptr;
        std::exception_ptr failure;
    };

private:
    Id accessProperties();
    [[noreturn]] void fail() const;

    std::string m_name;
    Medium m_medium;
    Id m_id;
};

/// Registers the driver, whose properties are the address of a `File::Medium`.
hid_t registerDriver();
/// h5py's own compression, which the library does not bring.
constexpr H5Z_filter_t kLzfFilter = 32000;
void registerLzf();

} // namespace halfwise::hdf5
