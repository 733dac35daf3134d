#include "core/checkpoint/hdf5/Library.h"

#include "core/base/AtomicFile.h"

#include <algorithm>
#include <limits>

namespace halfwise::hdf5 {
namespace {

struct Handle : H5FD_t {
    File::Medium* medium;
    haddr_t allocated;
};

Handle& handleOf(const H5FD_t* file)
{
    return *static_cast<Handle*>(const_cast<H5FD_t*>(file));
}

/// No exception may pass through the library, so the first one waits in the medium, and nothing is done after it.
template <class Work>
bool attempt(H5FD_t* file, const Work& work)
{
    File::Medium& medium = *handleOf(file).medium;
    try {
        if (!medium.failure)
            work(medium);
    } catch (...) {
        medium.failure = std::current_exception();
    }
    return !medium.failure;
}

H5FD_t* open(const char* /*name*/, unsigned /*flags*/, hid_t access, haddr_t /*largest*/)
{
    return new Handle{{}, *static_cast<File::Medium* const*>(H5Pget_driver_info(access)), 0};
}

herr_t close(H5FD_t* file)
{
    delete &handleOf(file);
    return 0;
}

haddr_t size(const H5FD_t* file, H5FD_mem_t /*kind*/)
{
    const File::Medium& medium = *handleOf(file).medium;
    return medium.output ? medium.output->size() : medium.content.bytes.size();
}

herr_t read(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address, std::size_t length, void* buffer)
{
    const std::span into(static_cast<std::byte*>(buffer), length);
    const bool succeeded = attempt(file, [&](File::Medium& medium) {
        if (medium.output)
            return medium.output->readAt(address, into);
        const Bytes rest = medium.content.bytes.subspan(std::min<haddr_t>(address, medium.content.bytes.size()));
        const Bytes present = rest.first(std::min(length, rest.size()));
        std::fill(std::copy(present.begin(), present.end(), into.begin()), into.end(), std::byte{0});
        releasePages(present);
        medium.source->throwIfChanged();
    });
    return succeeded ? 0 : -1;
}

herr_t write(H5FD_t* file, H5FD_mem_t /*kind*/, hid_t /*transfer*/, haddr_t address, std::size_t length,
             const void* buffer)
{
    attempt(file, [&](File::Medium& medium) {
        if (medium.output)
            medium.output->writeAt(address, {static_cast<const std::byte*>(buffer), length});
    });
    return 0;
}

herr_t truncate(H5FD_t* file, hid_t /*transfer*/, hbool_t /*closing*/)
{
    attempt(file, [&](File::Medium& medium) {
        if (medium.output)
            medium.output->resize(handleOf(file).allocated);
    });
    return 0;
}

} // namespace

hid_t registerDriver()
{
    H5FD_class_t driver = {};
#if H5_VERSION_GE(1, 13, 2)
    driver.version = H5FD_CLASS_VERSION;
    driver.value = 511; // from the range that is set aside for drivers with no registered number
#endif
    driver.name = "halfwise";
    driver.maxaddr = std::numeric_limits<std::int64_t>::max();
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(File::Medium*); // NOLINT(bugprone-sizeof-expression): the properties are that address
    driver.open = open;
    driver.close = close;
    driver.query = [](const H5FD_t*, unsigned long* features) {
        *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
        return 0;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return handleOf(file).allocated; };
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
        handleOf(file).allocated = end;
        return 0;
    };
    driver.get_eof = size;
    driver.read = read;
    driver.write = write;
    driver.truncate = truncate;
    const H5FD_mem_t freeLists[] = H5FD_FLMAP_DICHOTOMY;
    std::copy(std::begin(freeLists), std::end(freeLists), driver.fl_map);
    return H5FDregister(&driver);
}

} // namespace halfwise::hdf5
