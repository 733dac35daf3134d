#pragma once

#include "core/plan/Plan.h"
#include "core/report/TrainOptions.h"

namespace halfwise {

/// A model that ships with Halfwise, and the plan under which it shows its fault.
struct Example {
    std::string name;
    std::string title;
    std::string source; ///< "file.py:function" with an absolute path, or "timm:NAME"
    Plan plan;
    std::optional<Recipe> recipe; ///< if its fault shows in training

    /// How a command line names it.
    std::string model() const { return "example:" + name; }
};

/// Empty in a build that has no engine.
std::vector<Example> examples();

/// For "example:NAME", and nothing for any other MODEL. Throws, with the names, if there is no such example.
std::optional<Example> exampleNamed(const std::string& model);

} // namespace halfwise
