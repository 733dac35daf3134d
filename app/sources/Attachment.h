#pragma once

// Attaching writes a source: a short Python file that joins a user's class, checkpoint, inputs and loss.

#include "app/sources/CaptureRequest.h"
#include "core/base/Progress.h"

#include <array>

namespace halfwise {

/// The losses of torch.nn.functional that the user can pick by name when attaching a model.
/// app/python/halfwise/attaching/__init__.py has the same list.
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
    /// A class or a function in the user's Python file that may build their PyTorch model.
    struct Maker {
        std::string name;
        bool isSource = false; ///< True if this function returns both a model and its inputs, and needs no wrapper.
        std::string arguments;
        std::vector<Method> methods;
    };

    std::vector<Maker> makers;        ///< The classes and functions that may build the model, the likeliest first.
    std::vector<std::string> entries; ///< Python expressions for the checkpoint's entries that are not weights.
};

/// The user's choices for generating a Python file that builds their model. Empty members take suggested values.
struct Attachment {
    std::string code;
    std::string weights;
    std::string weightsSet;
    std::string python;
    std::string maker;
    std::optional<std::string> arguments;
    std::string method = "forward";
    std::string inputs; ///< The path of a file with the model's inputs. If given, `shapes` is not used.
    std::optional<std::string> shapes;
    std::string targets;
    std::string loss = "auto"; ///< The loss function: "auto", "none", or one of `kStandardLosses`.
    int batchSize = 8;

    Outline outline(const Progress& progress) const;
    /// Writes the Python that builds the model, and returns a request to capture it. Never replaces an edited file.
    CaptureRequest writeSource(const std::filesystem::path& output, const Progress& progress) const;
    /// Returns the default path of the generated Python file: beside the user's code, and named after the checkpoint.
    std::filesystem::path usualOutput() const;
};

} // namespace halfwise
