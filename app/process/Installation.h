#pragma once

// Finds Halfwise's programs and data, relative to the running program.

#include <filesystem>
#include <string_view>

namespace halfwise {

/// Returns the path of "halfwise", "halfwise-gui", "halfwise-engine", or "halfwise-python", which is the interpreter
/// that imports torch and halfwise.
std::filesystem::path programPath(std::string_view name);
/// Returns true if this program runs from a server installation made by installer/server, and not from a build.
bool isServerFolder();
/// Returns true if a Debian package or pip installed Halfwise, in which case PyTorch may not be set up yet.
bool isInstalled();
/// Returns true if pip's console script has started Halfwise, which then uses the PyTorch of that environment.
bool isInstalledByPip();
/// Returns the folder with the probe's libraries and sources.
std::filesystem::path probeFolder();
/// Returns the name of this machine.
std::string hostName();
/// Returns the path of the first example's capture, which is made at build time.
std::filesystem::path examplePath();

} // namespace halfwise
