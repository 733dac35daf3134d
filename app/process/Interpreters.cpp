#include "app/process/Interpreters.h"

#include "core/base/Error.h"
#include "core/base/Text.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

constexpr int kFoldersAbove = 3;

std::string variable(const char* name)
{
    const char* value = std::getenv(name);
    return value ? value : "";
}

bool isProgram(const fs::path& path)
{
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

bool hasTorch(const fs::path& environment)
{
    std::error_code ignored;
    const std::vector<fs::path> versions(fs::directory_iterator(environment / "lib", ignored), {});
    return std::any_of(versions.begin(), versions.end(),
                       [&](const fs::path& version) { return fs::exists(version / "site-packages/torch", ignored); });
}

} // namespace

std::string interpreterAt(const std::string& given)
{
    if (given.empty())
        return given;
    std::vector<fs::path> candidates{given, fs::path(given) / "bin/python"};
    std::istringstream folders(given.find('/') == std::string::npos ? variable("PATH") : "");
    for (std::string folder; std::getline(folders, folder, ':');)
        candidates.push_back(fs::path(folder) / given);
    const auto found = std::find_if(candidates.begin(), candidates.end(), isProgram);
    if (found == candidates.end())
        throw badInput("{} is no program and no environment. Name a Python interpreter: 'which python' prints the one "
                       "that you train with.",
                       given);
    return fs::absolute(*found);
}

std::vector<std::string> interpretersNear(const fs::path& folder)
{
    std::error_code ignored;
    std::vector<fs::path> environments;
    fs::path place = fs::absolute(folder, ignored);
    for (int level = 0; level <= kFoldersAbove && !place.empty(); ++level, place = place.parent_path()) {
        for (const char* name : {".venv", "venv", "env", ".conda"})
            environments.push_back(place / name);
    }
    environments.insert(environments.end(), {variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")});
    const fs::path home = variable("HOME");
    std::ifstream conda(home / ".conda/environments.txt");
    for (std::string line; std::getline(conda, line);) {
        if (hasTorch(trimmed(line)))
            environments.emplace_back(trimmed(line));
    }
    for (const char* collection : {".virtualenvs", ".pyenv/versions"}) {
        const std::set<fs::path> found(fs::directory_iterator(home / collection, ignored), {});
        std::copy_if(found.begin(), found.end(), std::back_inserter(environments), hasTorch);
    }

    std::vector<std::string> programs;
    for (const fs::path& environment : environments) {
        const fs::path program = (environment / "bin/python").lexically_normal();
        if (program.is_absolute() && isProgram(program) && std::count(programs.begin(), programs.end(), program) == 0)
            programs.push_back(program);
    }
    return programs;
}

} // namespace halfwise
