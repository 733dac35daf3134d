#pragma once

// Attaching writes a source: a short Python file that joins a user's class, checkpoint, inputs and loss.

#include "app/sources/CaptureRequest.h"
#include "core/base/Progress.h"

#include <array>

namespace halfwise {

/// The losses of torch.nn.functional that a source can be given by name. app/python/halfwise/attaching/__init__.py has
/// the same list.
inline constexpr std::array kStandardLosses{"cross_entropy",        "nll_loss", "binary_cross_entropy_with_logits",
                                            "binary_cross_entropy", "mse_loss", "l1_loss",
                                            "smooth_l1_loss"};

/// The classes and functions in a user's Python file, with suggestions from their checkpoint. The file is only parsed,
/// and never run.
struct Outline {
    struct Method {
        std::string name;
        std::string shapes;
    };
    /// A class or a function that may make the model.
    struct Maker {
        std::string name;
        bool isSource = false; ///< True if it returns a model with its inputs, so that no source has to be written.
        std::string arguments;
        std::vector<Method> methods;
    };

    std::vector<Maker> makers;        ///< The candidates for the model, with the likeliest first.
    std::vector<std::string> entries; ///< The checkpoint's entries, spelled as a maker's arguments refer to them.
};

/// The user's choices for a source. A member that is absent or empty takes the suggestion of the file's outline.
struct Attachment {
    std::string code;
    std::string weights;
    std::string weightsSet;
    std::string python;
    std::string maker;
    std::optional<std::string> arguments;
    std::string method = "forward";
    std::string inputs; ///< A file of inputs, which takes the place of `shapes`.
    std::optional<std::string> shapes;
    std::string targets;
    std::string loss = "auto"; ///< "auto", "none", or one of kStandardLosses
    int batchSize = 8;

    Outline outline(const Progress& progress) const;
    /// Writes the source and returns the request that captures it. Refuses to replace a file that a user has edited.
    CaptureRequest writeSource(const std::filesystem::path& output, const Progress& progress) const;
    /// Returns the default path of the source: beside the code, and named after the checkpoint.
    std::filesystem::path usualOutput() const;
};

} // namespace halfwise
