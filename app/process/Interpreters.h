#pragma once

// The Python environments of the user, in which their code can be captured.

#include <filesystem>
#include <vector>

namespace halfwise {

/// Returns the interpreter for a path, a name on the PATH or an environment's folder, or throws if there is none.
/// Symbolic links are kept, since they identify a virtual environment. An empty name, for Halfwise's own, stays empty.
std::string interpreterAt(const std::string& given);

/// Returns the interpreters of the environments in and above `folder`, of the active environment, and of the conda,
/// virtualenv and pyenv environments that have PyTorch.
std::vector<std::string> interpretersNear(const std::filesystem::path& folder);

} // namespace halfwise
