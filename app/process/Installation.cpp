#include "app/process/Installation.h"

#include <unistd.h>

#include <array>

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

bool isInstalledByPip()
{
    return std::getenv("HALFWISE_PIP_PYTHON") != nullptr && isInstalled();
}

bool isInstalled()
{
    std::error_code ignored;
    return std::filesystem::exists(programPath("halfwise-install-pytorch"), ignored);
}

std::filesystem::path probeFolder()
{
    return programFolder().parent_path() / "share/halfwise/probe";
}

std::string hostName()
{
    std::array<char, 256> name{};
    return ::gethostname(name.data(), name.size() - 1) == 0 && name[0] != '\0' ? name.data() : "the server";
}

std::filesystem::path examplePath()
{
    return programFolder().parent_path() / "share/halfwise/examples/overflowing_norm.pt2";
}

} // namespace halfwise
