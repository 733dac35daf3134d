#pragma once

// From a user's class and checkpoint to a source file that joins them.

#include "app/client/PythonJobs.h"

#include <array>

namespace halfwise {

/// Those of torch.nn.functional that a source can be given by name. app/python/halfwise/attaching.py has the same list.
inline constexpr std::array kStandardLosses{"cross_entropy",        "nll_loss", "binary_cross_entropy_with_logits",
                                            "binary_cross_entropy", "mse_loss", "l1_loss",
                                            "smooth_l1_loss"};

/// What a file of the user's offers, with suggestions from their checkpoint. Making it does not run the file.
struct Outline {
    struct Method {
        std::string name;
        std::string shapes;
    };
    /// A class or a function.
    struct Maker {
        std::string name;
        bool isSource = false; ///< it returns a model with its inputs, and so needs no further file
        std::string arguments;
        std::vector<Method> methods;
    };

    std::vector<Maker> makers;        ///< the likeliest first
    std::vector<std::string> entries; ///< of the checkpoint, as arguments name them
};

/// Whatever is absent or empty takes the outline's suggestion.
struct Attachment {
    std::string code;
    std::string weights;
    std::string weightsSet;
    std::string python;
    std::string maker;
    std::optional<std::string> arguments;
    std::string method = "forward";
    std::string inputs; ///< a file, which takes the place of `shapes`
    std::optional<std::string> shapes;
    std::string targets;
    std::string loss = "auto"; ///< "none", or one of kStandardLosses
    int batchSize = 8;

    Outline outline(const Progress& progress) const;
    /// Returns how to capture it. Refuses to replace a file that anyone has edited.
    CaptureRequest writeSource(const std::filesystem::path& output, const Progress& progress) const;
    /// Beside the code, and named after the checkpoint.
    std::filesystem::path usualOutput() const;
};

} // namespace halfwise
