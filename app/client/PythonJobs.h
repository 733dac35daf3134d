#pragma once

#include "core/base/Json.h"
#include "core/base/Progress.h"

#include <filesystem>

namespace halfwise {

/// A model as the user names it. Empty paths mean that nothing was given.
struct CaptureRequest {
    std::string source; ///< a Hugging Face id or folder, "timm:NAME", "file.py:function", "example:NAME", or a file
    std::string data;   ///< samples for the model's own tokenizer or processor
    std::string inputs; ///< arrays that go to the model as they are
    std::string weights;
    bool train = false;
    bool trustRemoteCode = false;
    std::string weightsSet; ///< the key of one set of weights in a training checkpoint
    std::string component;  ///< of a diffusers pipeline
    std::string python;     ///< the interpreter that imports the model's code

    /// The start of a job on this model, which writes to `output`. docs/formats.md lists the types.
    OrderedJson job(std::string_view type, const std::filesystem::path& output) const;
    static CaptureRequest fromJob(const Json& job);
};

/// Starts the Python bridge for one job, in the interpreter that the job names under "python", and returns its result.
/// `onPart` gets what it sends ahead of that.
Json askPython(const OrderedJson& job, const Progress& progress, const std::function<void(const Json&)>& onPart = {});

/// {"version", "torch", "packages": {name: version or null}} of that Python, or with no name of Halfwise's own.
Json describePython(const std::string& python, const Progress& progress);

} // namespace halfwise
