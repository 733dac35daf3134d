#include "core/plan/FolderContents.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

/// Repositories hold the same weights for several frameworks, and a loader might prefer one that was not converted.
bool isAnotherCopy(const fs::path& path)
{
    constexpr std::array kPatterns{"model.*",       "model-*",     "pytorch_model*", "diffusion_pytorch_model*",
                                   "tf_model*",     "flax_model*", "rust_model*",    "openvino_model*",
                                   "consolidated*", "*.onnx*",     "*.gguf",         "*.tflite"};
    const auto matches = [&](const char* pattern) { return ::fnmatch(pattern, path.filename().c_str(), 0) == 0; };
    return isWeightsFile(path) && std::any_of(kPatterns.begin(), kPatterns.end(), matches);
}

SideFile sideFile(const fs::path& folder, const fs::path& path)
{
    const auto file = std::make_shared<const MappedFile>(path);
    return {path.lexically_relative(folder), {file->bytes(), file}, file};
}

/// Absent for a folder of data, or of other checkpoints. The numbered folders of sentence-transformers hold further
/// layers of the model itself.
std::optional<std::vector<fs::path>> filesBeneath(const fs::path& folder)
{
    constexpr std::size_t kMostFiles = 500;
    const bool isLayer = ::fnmatch("[0-9]_*", folder.filename().c_str(), 0) == 0;
    std::vector<fs::path> files;
    std::error_code ignored;
    for (const fs::path& path :
         fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, ignored)) {
        if ((isWeightsFile(path) && !isLayer) || files.size() == kMostFiles)
            return std::nullopt;
        if (fs::is_regular_file(path, ignored))
            files.push_back(path);
    }
    return files;
}

FolderContents wholeFolder(const Checkpoint& checkpoint)
{
    const fs::path& folder = checkpoint.folder;
    const std::set<fs::path> own = filesOf(checkpoint);
    FolderContents contents;
    std::error_code ignored;
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
        const std::string name = path.filename();
        const bool isFolder = fs::is_directory(path, ignored);
        if (own.contains(path) || (name.starts_with('.') && (isFolder || name.ends_with(".part"))))
            continue;
        const bool isCopied = fs::is_regular_file(path, ignored) && !isAnotherCopy(path);
        const auto files = isFolder ? filesBeneath(path) : isCopied ? std::optional(std::vector{path}) : std::nullopt;
        if (!files)
            contents.leftOut.push_back(isFolder ? name + '/' : name);
        for (const fs::path& file : files.value_or(std::vector<fs::path>()))
            contents.files.push_back(sideFile(folder, file));
    }
    return contents;
}

/// A file may lie among anything, so only what a model needs goes with it.
FolderContents filesBeside(const fs::path& checkpoint)
{
    const fs::path folder = fs::absolute(checkpoint).parent_path();
    const std::string config = modelConfigIn(folder);
    FolderContents contents;
    if (config.empty())
        return contents;
    if (isShard(checkpoint))
        throw badInput("{} is one shard of a model. Convert its folder.", checkpoint.string());
    const bool hasOwnCode = config.find(R"("auto_map")") != std::string::npos;
    for (const fs::path& path : fs::directory_iterator(folder)) {
        if (fs::is_regular_file(path) && isSideFile(path.filename(), hasOwnCode))
            contents.files.push_back(sideFile(folder, path));
    }
    return contents;
}

} // namespace

std::set<fs::path> filesOf(const Checkpoint& checkpoint)
{
    std::set<fs::path> files{checkpoint.file->path()};
    for (const Shard& shard : checkpoint.shards)
        files.insert(shard.file->path());
    return files;
}

bool isSideFile(const std::string& name, bool hasOwnCode)
{
    constexpr std::array kPatterns{
        "config.json", "*_config.json",   "config_*.json",  "modules.json", "tokenizer*", "*_tokens*.json", "*vocab*",
        "merges.txt",  "normalizer.json", "chat_template*", "*.model",      "*.spm",      "*.tiktoken",     "*.codes"};
    const auto matches = [&](const char* pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; };
    return std::any_of(kPatterns.begin(), kPatterns.end(), matches) || (hasOwnCode && name.ends_with(".py"));
}

FolderContents folderContentsOf(const Checkpoint& checkpoint)
{
    if (checkpoint.hasGraph)
        return {checkpoint.origin.files};
    return checkpoint.folder.empty() ? filesBeside(checkpoint.file->path()) : wholeFolder(checkpoint);
}

} // namespace halfwise
