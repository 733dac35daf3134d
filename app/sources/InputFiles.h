#pragma once

#include "app/sources/Capture.h"
#include "core/checkpoint/Checkpoint.h"

namespace halfwise {

/// The files that a command or the window reads, which none of its outputs may replace. Files are compared by
/// identity, so links and other spellings count. Folders and sources are searched only for an output that exists.
class InputFiles
{
public:
    /// Protects a file, or every file in a folder and its subfolders, from being overwritten.
    void add(const std::filesystem::path& path) { m_paths.push_back(path); }
    /// Protects from overwriting the request's samples, and those of its model's files that are known before opening.
    void add(const CaptureRequest& request);
    /// Protects all files of an open model from being overwritten, including those that its Python code reads and the
    /// weights that its capture links to.
    void add(const Model& model, const Checkpoint& checkpoint);

    /// Throws if the output `path` is an input file or is unwritable. `writer`, such as "--report", begins the error.
    void checkOutput(std::string_view writer, const std::filesystem::path& path) const { checkOutputs(writer, {path}); }
    void checkOutputs(std::string_view writer, const std::vector<std::filesystem::path>& paths) const;

private:
    /// Returns the first input that is the same file as one of the paths.
    std::optional<std::filesystem::path> find(std::vector<std::filesystem::path> paths) const;

    std::vector<std::filesystem::path> m_paths;
    std::vector<CaptureRequest> m_requests;
};

/// Returns true for a path in the Hugging Face cache, from which every program reads the models that it opens by id.
bool liesInHubCache(const std::filesystem::path& path);

/// Returns true if the file is a plan and not a project, so that saving a plan over it loses nothing else.
bool isPlainPlan(const std::filesystem::path& path);

} // namespace halfwise
