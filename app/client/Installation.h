#pragma once

// Where Halfwise's parts are. They are found from the running program's own place.

#include <filesystem>
#include <string_view>

namespace halfwise {

/// "halfwise", "halfwise-gui", "halfwise-engine", or "halfwise-python": the interpreter that imports torch and
/// halfwise.
std::filesystem::path programPath(std::string_view name);
/// Whether this program runs from a folder that installer/server has made, and not from a build.
bool isServerFolder();
/// Whether a package or pip has put the programs here, so that their PyTorch may be missing.
bool isInstalled();
/// The capture that the window opens when it is given nothing else.
std::filesystem::path examplePath();

} // namespace halfwise
