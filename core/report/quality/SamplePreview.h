#pragma once

#include "core/base/Json.h"

#include <map>
#include <optional>
#include <vector>

namespace halfwise {

/// A sample as the model gets it.
struct SamplePreview {
    std::uint64_t sample = 0;
    std::string input;    ///< The tokens as text, a file's name, or the tensors' shapes.
    std::string question; ///< A conversation's last turn of the user, which tells it from others in one line.
    std::string length;   ///< Such as "41 tokens" or "3.2 s".
    std::string label;    ///< The right class, target or transcript.
    std::string picture;  ///< Rows of RGB bytes in base64. Only the window asks for pictures and sounds.
    unsigned pictureWidth = 0;
    std::string sound; ///< A WAV file in base64.

    const std::string& gist() const { return question.empty() ? input : question; }
};
HALFWISE_DECLARE_JSON(SamplePreview);

/// The columns of the user's data, and the samples that a watched run takes of it.
struct DataView {
    std::vector<std::string> roles;   ///< What the model can use. Empty if its source brings its own batches.
    std::vector<std::string> columns; ///< Empty unless the data is a table.
    std::map<std::string, std::string> assigned; ///< The column that has each role.
    std::vector<SamplePreview> samples;
    std::optional<std::uint64_t> of; ///< The number of samples in the data.
    std::vector<std::string> notes;
    std::string problem; ///< Why the data cannot be used as it is, or empty.
};
HALFWISE_DECLARE_JSON(DataView);

} // namespace halfwise
