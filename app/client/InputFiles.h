#pragma once

#include "app/client/Capture.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// All that a command or the window reads, so that none of its outputs replaces any of it. Files are compared by
/// identity, so links and other spellings count. Folders and sources are searched only for an output that exists.
class InputFiles
{
public:
    /// A file, or every file beneath a folder.
    void add(const std::filesystem::path& path) { m_paths.push_back(path); }
    /// Its samples, and its model's files as far as they are known before it is opened.
    void add(const CaptureRequest& request);
    /// What opening it has shown too: the files that its source reads, and the weights that its capture links to.
    void add(const Model& model, const Checkpoint& checkpoint);

    /// Throws if the path is an input, or cannot be written. `writer` begins the message, as "--report" does.
    void checkOutput(std::string_view writer, const std::filesystem::path& path) const { checkOutputs(writer, {path}); }
    void checkOutputs(std::string_view writer, const std::vector<std::filesystem::path>& paths) const;

private:
    /// The first input that one of the paths is.
    std::optional<std::filesystem::path> find(std::vector<std::filesystem::path> paths) const;

    std::vector<std::filesystem::path> m_paths;
    std::vector<CaptureRequest> m_requests;
};

/// Whether the file is a plan and no project, so that a plan may take its place.
bool isPlainPlan(const std::filesystem::path& path);

} // namespace halfwise
