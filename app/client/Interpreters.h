#pragma once

// The Python environments of the user, in which their code can be captured.

#include <filesystem>
#include <vector>

namespace halfwise {

/// The program for a path, a name on the PATH, or an environment's folder. Links are kept, since a virtual environment
/// is known by them. Empty stays empty, which stands for Halfwise's own. Throws if there is no such program.
std::string interpreterAt(const std::string& given);

/// Those of the environments in and above `folder`, of the active one, and of conda's and pyenv's with PyTorch.
std::vector<std::string> interpretersNear(const std::filesystem::path& folder);

} // namespace halfwise
