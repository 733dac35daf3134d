#pragma once

#include "app/client/Capture.h"
#include "core/report/RunOptions.h"

namespace halfwise {

struct NamedPlan {
    std::string name;
    Plan plan;

    bool operator==(const NamedPlan&) const = default;
};

/// What the window needs to take up some work again. Its file is also a plan file. docs/formats.md has the keys.
struct Project {
    static constexpr int kVersion = 1;
    static constexpr std::string_view kExtension = ".halfwise";

    std::string title;
    CaptureRequest model;
    bool runs = false; ///< whether the plans are for the model, and not for a bare checkpoint
    std::string engine;
    RunOptions options; ///< of which the device, the reference and `exact` are kept
    Plan plan;
    std::vector<NamedPlan> plans;

    /// With no plans. Its paths are absolute, unless they are a server's.
    static Project about(const Model& model, bool runs, std::string title);

    /// What opening it would run apart from Halfwise, as phrases. A file must not do that unasked.
    std::vector<std::string> programs() const;

    /// The paths in the file are relative to `folder` where they lie near it. With no folder they are absolute.
    OrderedJson toJson(const std::filesystem::path& folder = {}) const;
    static Project fromJson(const Json& json, std::string_view subject, const std::filesystem::path& folder = {});
    void save(const std::filesystem::path& path) const;
    static Project load(const std::filesystem::path& path);
};

/// The name under which the model opens again, also on another machine.
CaptureRequest portableName(const Model& model);
/// The reverse for the first example, which is captured at build time. `engine` is the command that would open it.
CaptureRequest quickestName(const CaptureRequest& model, const std::string& engine);

} // namespace halfwise
