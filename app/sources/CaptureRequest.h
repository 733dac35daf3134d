#pragma once

#include "core/base/Json.h"
#include "core/base/OptionTable.h"

#include <filesystem>

namespace halfwise {

/// A model as the user names it. An empty text means that the option was not given. Each member has a row in
/// `kSourceOptions`.
struct CaptureRequest {
    std::string source; ///< The model: a hub id, a folder, a file, "timm:NAME", "file.py:function" or "example:NAME".
    /// A path, or the id of a hub data set, with samples for the model's own tokenizer or processor.
    std::string data;
    std::string inputs; ///< The path of a file of arrays that are passed to the model with no preprocessing.
    std::string weights;
    bool train = false;
    bool trustRemoteCode = false;
    std::string weightsSet; ///< The key of one set of weights in a training checkpoint.
    std::string component;  ///< The name of one part of a diffusers pipeline.
    std::string python;     ///< The interpreter that imports the model's code.
    std::string revision;   ///< A branch, a tag or a commit of a hub model.
    std::string columns;    ///< A line of ROLE=NAME for each column of `data` that the user has named.
    std::string split;
    std::string samples;    ///< The number of samples to take as a spread.
    std::string onlySample; ///< The index of the one sample that a watched run takes.
    std::string maxTokens;
    std::string batchSize;
    std::string adapter; ///< What becomes of a PEFT adapter: "keep", which an empty text also means, "merge" or "drop".

    /// Returns true if an option says which samples to take, or how to batch them.
    bool choosesSamples() const { return !(columns + split + samples + onlySample + maxTokens + batchSize).empty(); }
    /// Returns this request with the data, the inputs and the choice of samples of another.
    CaptureRequest withSamplesOf(const CaptureRequest& other) const;
    /// Sets `inputs` if the path's extension is that of a file of arrays, and otherwise `data`.
    void setSamplePath(const std::string& path);
    /// Returns true if `revision` is a whole commit hash, which names the same files for ever.
    bool pinsCommit() const;
    /// Returns `name` followed by the revision, if there is one, as in "gpt2@v1".
    std::string withRevision(const std::string& name) const { return revision.empty() ? name : name + '@' + revision; }
    /// Throws if an option that takes a number has anything else, or if options contradict each other.
    void checkOptions() const;
    /// Returns the options that are set, and their values, as the words of a command line.
    std::vector<std::string> optionWords() const;
    /// Returns a request to Python about this model, whose result goes to `output`. docs/formats.md lists the types.
    OrderedJson pythonRequest(std::string_view type, const std::filesystem::path& output) const;
    /// Returns the MODEL and the options that name this model in a shell command.
    std::string shellArguments() const;

    bool operator==(const CaptureRequest&) const = default;
};
HALFWISE_DECLARE_JSON(CaptureRequest);

inline constexpr Option<CaptureRequest> kSourceOptions[] = {
    {.key = "source", .text = &CaptureRequest::source, .isPath = true}, // the positional MODEL
    {.key = "revision",
     .valueName = "NAME",
     .help = "The branch, tag or commit of a hub model (default main)",
     .text = &CaptureRequest::revision},
    {.key = "data",
     .valueName = "PATH",
     .help = "Your samples: text, a table, a folder of pictures or sound, or a hub data set",
     .text = &CaptureRequest::data,
     .isPath = true},
    {.key = "column",
     .valueName = "ROLE=NAME",
     .help = "The column for text, text_pair, target, label, messages, image or audio",
     .text = &CaptureRequest::columns,
     .repeats = true},
    {.key = "split",
     .valueName = "NAME",
     .help = "The split of the data (default: validation, test or train)",
     .text = &CaptureRequest::split},
    {.key = "samples",
     .valueName = "N",
     .help = "Take a spread of this many samples (default: 32 to watch, all to evaluate)",
     .text = &CaptureRequest::samples,
     .least = 1},
    {.key = "only_sample",
     .valueName = "INDEX",
     .help = "Watch this sample alone, counted from 0",
     .text = &CaptureRequest::onlySample,
     .least = 0},
    {.key = "max_tokens",
     .valueName = "N",
     .help = "Cut each text at this length (default: the model's own)",
     .text = &CaptureRequest::maxTokens,
     .least = 1},
    {.key = "batch_size",
     .valueName = "N",
     .help = "The samples in a batch",
     .text = &CaptureRequest::batchSize,
     .least = 1},
    {.key = "inputs",
     .valueName = "FILE",
     .help = "Your arrays, named after the model's inputs: safetensors, .npz or HDF5",
     .text = &CaptureRequest::inputs,
     .isPath = true},
    {.key = "weights",
     .valueName = "CHECKPOINT",
     .help = "Other weights for the same model",
     .text = &CaptureRequest::weights,
     .isPath = true},
    {.key = "weights_set",
     .valueName = "KEY",
     .help = "One set of weights in a training checkpoint, such as ema",
     .text = &CaptureRequest::weightsSet},
    {.key = "component",
     .valueName = "NAME",
     .help = "The part of a diffusers pipeline, such as vae or unet",
     .text = &CaptureRequest::component},
    {.key = "adapter",
     .valueName = "keep|merge|drop",
     .help = "Keep a PEFT adapter beside the weights (default), merge it into them, or drop it",
     .text = &CaptureRequest::adapter},
    {.key = "train", .help = "Dropout and batch normalisation as in training", .flag = &CaptureRequest::train},
    {.key = "trust_remote_code",
     .help = "Run the Python code in a model's repository",
     .flag = &CaptureRequest::trustRemoteCode},
    {.key = "python",
     .valueName = "PATH",
     .help = "Your own interpreter or environment, which imports the model's code",
     .text = &CaptureRequest::python,
     .isPath = true},
};

/// Returns true for the rows that every command with a source, and the window, take as options. The source itself is
/// positional, and only `capture` takes --train in this meaning.
constexpr bool isCommonOption(const Option<CaptureRequest>& option)
{
    return option.text != &CaptureRequest::source && option.flag != &CaptureRequest::train;
}

} // namespace halfwise
