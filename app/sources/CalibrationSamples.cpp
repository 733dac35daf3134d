#include "app/sources/CalibrationSamples.h"

#include "app/sources/Examples.h"

namespace halfwise {
namespace {

/// Returns the options of a model's source that choose its samples, with absolute paths.
std::map<std::string, std::string> sampleOptionsOf(const Model& model)
{
    const CaptureRequest samples = CaptureRequest().withSamplesOf(model.source.value_or(CaptureRequest()));
    std::map<std::string, std::string> options;
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        const std::string value = option.text && option.text != &CaptureRequest::onlySample ? option.get(samples) : "";
        std::error_code ignored;
        if (!value.empty())
            options[option.key] = option.isPath && !model.server && std::filesystem::exists(value, ignored)
                                      ? std::filesystem::absolute(value).lexically_normal().string()
                                      : value;
    }
    return options;
}

/// Returns true for a model that was saved without a tokenizer, and that runs on random tokens.
bool lacksTokenizer(const Origin& origin)
{
    return !origin.files.empty() && std::ranges::none_of(origin.files, [](const SideFile& file) {
        return file.name.starts_with("tokenizer") || file.name.starts_with("vocab");
    });
}

} // namespace

Calibration calibrationOn(const Model& model, const ModuleTree& tree)
{
    Calibration calibration{sampleOptionsOf(model)};
    const bool takesText = model.source && model.source->source.find(".py:") == std::string::npos &&
                           tree.checkpoint().inputs.empty() && !lacksTokenizer(tree.checkpoint().origin);
    if (takesText && model.source->data.empty() && model.source->inputs.empty())
        calibration.options["data"] = kExampleText;
    return calibration;
}

std::optional<CaptureRequest> requestToCalibrate(const Model& model, const Calibration& calibration)
{
    if (!model.source || (calibration.options == sampleOptionsOf(model) && model.source->onlySample.empty()))
        return std::nullopt;
    CaptureRequest request = model.source->withSamplesOf({});
    for (const Option<CaptureRequest>& option : kSourceOptions) {
        if (const auto value = calibration.options.find(option.key); value != calibration.options.end())
            option.set(request, value->second);
    }
    if (!request.weights.empty()) // the user's own file, and not the cache's copy of it
        request.weights = model.weights;
    return request;
}

} // namespace halfwise
