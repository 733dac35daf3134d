#pragma once

// Wraps HDF5's C library, with owned identifiers and with errors as exceptions.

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

/// Takes the lock that every HDF5 call needs, since not every build of the library is thread-safe. It is recursive.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// Owns an HDF5 identifier of any kind, and closes it when destroyed.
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

/// An open HDF5 file, which the library accesses through Halfwise's own driver. The driver hides two failures from the
/// library, which could not close the file after either: an input file that has changed, and a full disk.
class File
{
public:
    /// Opens an HDF5 file for reading. `content` is all of `source`, or a part of it that may have been inflated.
    File(SharedBytes content, std::shared_ptr<const MappedFile> source);
    /// Creates an HDF5 file in `output`. `creation` is a list of file creation properties.
    File(AtomicFile& output, hid_t creation);
    File(const File&) = delete;
    File& operator=(const File&) = delete;

    operator hid_t() const { return m_id; }
    const std::string& name() const { return m_name; }
    const SharedBytes& content() const { return m_medium.content; }
    /// Closes a written HDF5 file, and throws if a write has failed. Its groups, datasets and attributes must be closed
    /// first.
    void finish();

    /// Returns the result of an HDF5 call, or throws if the call or the driver has failed.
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

    /// Returns the names of a group's links, in the order of their creation if the file records that.
    std::vector<std::string> linksOf(hid_t group) const;
    std::vector<std::string> attributesOf(hid_t object) const;
    /// Returns the address of an HDF5 group or dataset, which is unique within its file.
    hobj_ref_t addressOf(hid_t object) const;
    /// Returns the HDF5 type for UTF-8 strings of any length.
    Id textType() const;
    /// Returns the value of an attribute that is a single string, or else an empty string.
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

/// Registers Halfwise's file driver with HDF5. The driver's properties are the address of a `File::Medium`.
hid_t registerDriver();
/// The filter number of h5py's LZF compression, which the HDF5 library does not include.
constexpr H5Z_filter_t kLzfFilter = 32000;
void registerLzf();

} // namespace halfwise::hdf5
