#pragma once

#include "app/sources/Capture.h"
#include "core/report/options/RunOptions.h"

namespace halfwise {

struct NamedPlan {
    std::string name;
    Plan plan;

    bool operator==(const NamedPlan&) const = default;
};

/// The model, the settings and the plans of a window, saved so that the work can be taken up again. A project's file is
/// also a plan file. docs/formats.md has the keys.
struct Project {
    static constexpr int kVersion = 1;
    static constexpr std::string_view kExtension = ".halfwise";

    std::string title;
    CaptureRequest model;
    bool runs = true;   ///< True if the plans are for a model that can run, and false for a bare checkpoint.
    std::string engine; ///< The command that starts a remote engine, or empty for the engine on this machine.
    RunSettings settings;
    Plan plan;
    std::vector<NamedPlan> plans;

    /// Returns a new project that names `model` and has no plans. Paths on this machine are made absolute.
    static Project about(const Model& model, bool runs, std::string title);
    /// Returns a phrase for each program or piece of code that opening the project would run. The user has to agree to
    /// those first.
    std::vector<std::string> programs() const;

    /// Returns the JSON of a project file in `folder`, with nearby paths relative to it. With no folder, paths stay
    /// absolute.
    OrderedJson toJson(const std::filesystem::path& folder = {}) const;
    /// Reads the JSON of a project file in `folder`. `subject` names the file in error messages.
    static Project fromJson(const Json& json, std::string_view subject, const std::filesystem::path& folder = {});
    void save(const std::filesystem::path& path) const;
    static Project load(const std::filesystem::path& path);
};

/// Returns a request that opens the same model again, on this machine or another.
CaptureRequest portableName(const Model& model);
/// Returns `model`, or a request for its faster prebuilt capture if it is the first example and `engine` is local ("").
CaptureRequest quickestName(const CaptureRequest& model, const std::string& engine);

} // namespace halfwise
