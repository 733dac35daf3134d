#include "core/engine/memory/MemoryBudget.h"

#include "core/base/ByteSize.h"
#include "core/base/Error.h"
#include "core/base/Text.h"

#include <unistd.h>

#include <cstdlib>

namespace halfwise {

std::uint64_t MemoryBudget::usualLimit(std::uint64_t deviceMemory)
{
    constexpr std::uint64_t kMostOnHost = std::uint64_t{2} << 30U;
    if (const char* typed = std::getenv("HALFWISE_MEMORY"); typed && *typed != '\0') {
        if (const std::optional<std::uint64_t> bytes = parseByteSize(typed))
            return *bytes;
        throw badInput("HALFWISE_MEMORY is '{}', which is no size. Give the memory in which the engine may keep "
                       "weights and the reference, such as 8GB.",
                       printable(typed));
    }
    if (deviceMemory > 0)
        return deviceMemory / 5 * 3;
    return std::min(kMostOnHost, static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE)) / 4);
}

} // namespace halfwise
