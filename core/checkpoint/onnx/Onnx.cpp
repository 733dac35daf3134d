#include "core/checkpoint/onnx/Onnx.h"

#include "core/base/Text.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/onnx/QuantisedWeights.h"

namespace halfwise {
namespace {

/// Returns whether a Constant node holds a weight. Most hold a number, a shape, some indices or the scales of a Resize.
bool constantIsWeight(const onnx::StoredValues& values)
{
    constexpr std::uint64_t kLargestSetting = 5;
    const DType dtype = values.numbers.data.dtype;
    return values.numbers.data.count() > kLargestSetting && dtype != DType::Int64 && dtype != DType::Int32 &&
           dtype != DType::Bool;
}

/// Returns a tensor with the values that its file stores. Packed codes have no dtype, so they are read as floats.
StoredTensor unscaledOnnxTensor(std::string name, const onnx::StoredValues& values, const std::string& fileName)
{
    if (values.numbers.bits == 0)
        return {std::move(name), values.numbers.data};
    TensorData codes = ScaledCodes{DType::Fp32, values.shape, values.shape, values.numbers}.values(fileName).value();
    return encodedTensor(std::move(name), std::move(codes),
                         {std::string(values.typeName), values.numbers.data.byteCount()});
}

} // namespace

bool isOnnx(const FormatInput& input)
{
    // A model begins with its IR version, and goes on with a field of text, a number or its graph. TensorFlow's
    // SavedModel begins so too, with a version of 1, and Core ML's model with any.
    const std::string_view start = asText(input.content().bytes).substr(0, 3);
    const std::string extension = lowerCase(input.file()->path().extension().string());
    if (extension == ".onnx")
        return start.starts_with('\x08') || start.starts_with('\x12');
    return extension != ".mlmodel" && start.size() == 3 && start[0] == '\x08' && start[1] >= 3 && start[1] < 32 &&
           std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(start[2]) != std::string_view::npos;
}

Checkpoint readOnnx(const FormatInput& input)
{
    const std::string fileName = input.name();
    const onnx::Model model = onnx::Model::parse(asText(input.content().bytes), fileName);
    onnx::ValueLocator locator(input.file());
    std::vector<std::optional<onnx::StoredValues>> values;
    values.reserve(model.tensors.size());
    for (const onnx::Tensor& tensor : model.tensors)
        values.push_back(locator.valuesOf(tensor));
    const onnx::QuantisedWeights weights = onnx::findQuantisedWeights(model, values, fileName);

    Checkpoint checkpoint;
    std::vector<std::string> unknown;
    std::vector<std::string> undecoded;
    for (std::size_t index = 0; index < values.size(); ++index) {
        const std::optional<onnx::StoredValues>& stored = values[index];
        std::string name(model.tensors[index].name);
        if (model.tensors[index].isConstant && !(stored && constantIsWeight(*stored)))
            continue;
        if (!stored) {
            unknown.push_back(std::move(name));
        } else if (const auto weight = weights.decoded.find(index); weight != weights.decoded.end()) {
            checkpoint.tensors.push_back(encodedTensor(std::move(name), weight->second.values,
                                                       {weight->second.typeName, stored->numbers.data.byteCount()}));
        } else {
            if (weights.undecoded.contains(index))
                undecoded.push_back(name);
            StoredTensor& tensor = checkpoint.tensors.emplace_back(unscaledOnnxTensor(name, *stored, fileName));
            tensor.isFixed = tensor.isFixed || weights.scales.contains(index);
        }
    }
    std::ranges::stable_sort(checkpoint.tensors, naturalLess, &StoredTensor::name);
    checkpoint.linkedFiles = locator.externalFiles();
    checkpoint.otherContent.emplace_back("an ONNX graph");
    if (model.sparseTensors > 0)
        checkpoint.otherContent.push_back(formatCount(model.sparseTensors, "sparse tensor", "sparse tensors"));
    if (!unknown.empty()) {
        checkpoint.notes.push_back(
            fmt::format("These hold strings or have an unknown type, and are passed over: {}.", listing(unknown, 3)));
        checkpoint.otherContent.push_back(formatCount(unknown.size(), "tensor", "tensors") + " of other types");
    }
    if (!undecoded.empty())
        checkpoint.notes.push_back(fmt::format("These are shown as their stored codes, since Halfwise cannot tell how "
                                               "the graph scales them: {}.",
                                               listing(undecoded, 3)));
    releasePages(input.content().bytes);
    return checkpoint;
}

} // namespace halfwise
