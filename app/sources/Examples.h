#pragma once

#include "core/plan/Plan.h"
#include "core/report/options/TrainOptions.h"

namespace halfwise {

/// A model that ships with Halfwise, and the plan under which it shows a precision problem.
struct Example {
    std::string name;
    std::string title;
    std::string source; ///< What builds the example's model: "file.py:function" (absolute) or "timm:NAME".
    Plan plan;
    std::optional<Recipe> recipe; ///< How to train the example, if its precision problem only shows in training.

    /// Returns the MODEL that names the example on the command line.
    std::string model() const { return "example:" + name; }
};

/// Returns the examples that ship with Halfwise. A build without an engine has none.
std::vector<Example> examples();

/// Returns the example for "example:NAME", and nothing for any other MODEL. An unknown NAME throws a list of the names.
std::optional<Example> exampleNamed(const std::string& model);

/// The name by which --data takes the built-in text, a few thousand words on many subjects.
inline const std::string kExampleText = "example:text";
std::filesystem::path exampleTextPath();

} // namespace halfwise
