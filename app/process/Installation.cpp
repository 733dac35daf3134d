#include "app/process/Installation.h"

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

} // namespace halfwise
