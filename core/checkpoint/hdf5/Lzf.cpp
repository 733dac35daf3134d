#include "core/checkpoint/hdf5/Library.h"

#include <lzf.h>

#include <algorithm>
#include <cerrno>
#include <limits>

namespace halfwise::hdf5 {
namespace {

/// Returns the new length, or 0 for a chunk that is damaged or does not shrink.
std::size_t filter(unsigned flags, std::size_t /*count*/, const unsigned* /*settings*/, std::size_t length,
                   std::size_t* capacity, void** buffer)
{
    constexpr std::size_t kLargestChunk = std::numeric_limits<unsigned>::max();
    const bool inflates = (flags & H5Z_FLAG_REVERSE) != 0;
    for (std::size_t room = inflates ? 2 * length + 64 : length; length > 0 && room <= kLargestChunk; room *= 2) {
        void* result = H5allocate_memory(room, false);
        if (!result)
            return 0;
        errno = 0;
        const unsigned made = (inflates ? lzf_decompress : lzf_compress)(*buffer, static_cast<unsigned>(length), result,
                                                                         static_cast<unsigned>(room));
        const bool needsRoom = inflates && errno == E2BIG;
        if (made > 0) {
            std::swap(*buffer, result);
            *capacity = room;
        }
        H5free_memory(result);
        if (made > 0 || !needsRoom)
            return made;
    }
    return 0;
}

} // namespace

void registerLzf()
{
    static const H5Z_class2_t lzf{H5Z_CLASS_T_VERS, kLzfFilter, 1, 1, "lzf", nullptr, nullptr, filter};
    H5Zregister(&lzf);
}

} // namespace halfwise::hdf5
