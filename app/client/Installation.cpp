#include "app/client/Installation.h"

#include "core/base/Error.h"

#include <cstdlib>

namespace halfwise {
namespace {

std::filesystem::path programFolder()
{
    return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

} // namespace

std::filesystem::path programPath(std::string_view name)
{
    return programFolder() / name;
}

bool isServerFolder()
{
    std::error_code ignored;
    return std::filesystem::exists(programPath("halfwise-loader"), ignored);
}

bool isInstalled()
{
    std::error_code ignored;
    return std::filesystem::exists(programPath("halfwise-install-pytorch"), ignored);
}

std::filesystem::path examplePath()
{
    return programFolder().parent_path() / "share/halfwise/examples/overflowing_norm.pt2";
}

std::filesystem::path cacheFolder(std::string_view name)
{
    const char* cache = std::getenv("XDG_CACHE_HOME");
    const char* home = std::getenv("HOME");
    const std::filesystem::path caches = cache && *cache != '\0' ? cache
                                         : home                  ? std::filesystem::path(home) / ".cache"
                                                                 : std::filesystem::temp_directory_path();
    std::filesystem::path folder = std::filesystem::absolute(caches) / "halfwise" / name;
    std::error_code failure;
    if (std::filesystem::create_directories(folder, failure); failure)
        throw systemFailure(
            "The cache folder {} cannot be made: {}. Set XDG_CACHE_HOME to a folder that you may write to.",
            folder.string(), failure.message());
    return folder;
}

} // namespace halfwise
