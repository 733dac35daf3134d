#include "core/checkpoint/lowbit/CompressedTensors.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/encoded/ScaledCodes.h"
#include "core/checkpoint/lowbit/CompressedConfig.h"
#include "core/numeric/FloatBits.h"
#include "core/numeric/lowbit/Packing.h"

namespace halfwise {
namespace {

/// The tensors of one layer that belong to its quantisation, by their names within it.
class CompressedLayer
{
public:
    static bool isPart(std::string_view name)
    {
        constexpr std::array<std::string_view, 13> kParts{
            "weight",       "weight_packed",       "weight_scale",       "weight_zero_point", "weight_shape",
            "weight_g_idx", "weight_global_scale", "input_scale",        "input_zero_point",  "input_global_scale",
            "output_scale", "output_zero_point",   "output_global_scale"};
        return std::ranges::count(kParts, name) > 0;
    }

    void add(const StoredTensor& tensor) { m_parts.emplace(lastPart(tensor.name), &tensor); }

    /// Returns false for a plain layer, and for one that was calibrated and saved without compressing it.
    bool isCompressed() const
    {
        const TensorData* weight = part("weight");
        return part("weight_packed") || (weight ? !isPlanDType(weight->dtype) : part("weight_scale") != nullptr);
    }

    /// Returns the layer's weight under a scheme, or nothing if its tensors do not fit that scheme.
    std::optional<StoredTensor> weightUnder(const WeightScheme& scheme, const std::string& path) const
    {
        ScaledCodes weight;
        if (!findCodes(scheme.format, weight) || !findScales(scheme, weight) || !findZeros(scheme.format, weight))
            return std::nullopt;
        const std::string name = path.empty() ? "weight" : path + ".weight";
        std::optional<TensorData> values = weight.values(fmt::format("Tensor '{}'", name));
        if (!values)
            return std::nullopt;
        Encoding encoding{scheme.name()};
        for (const auto& [own, tensor] : m_parts) {
            encoding.bytes += tensor->data.byteCount();
            encoding.parts.push_back(*tensor);
            encoding.parts.back().isFixed = true;
        }
        StoredTensor joined = encodedTensor(name, std::move(*values), std::move(encoding));
        joined.shard = m_parts.at(part("weight") ? "weight" : "weight_packed")->shard;
        return joined;
    }

private:
    const TensorData* part(std::string_view name) const
    {
        const auto found = m_parts.find(name);
        return found == m_parts.end() ? nullptr : &found->second->data;
    }

    /// Returns the values of a part that has just `count` of them, and otherwise none.
    std::vector<double> numbersIn(std::string_view name, std::uint64_t count) const
    {
        const TensorData* data = part(name);
        if (!data || !Numbers{*data}.holds(count))
            return {};
        std::vector<double> numbers(count);
        widenValues(data->dtype, contiguous(*data).bytes.data(), count, numbers.data());
        return numbers;
    }

    bool findCodes(const LowBitFormat& format, ScaledCodes& weight) const
    {
        using enum LowBitFormat::Element;
        const TensorData* packed = part("weight_packed");
        const TensorData* codes = packed ? packed : part("weight");
        if (!codes || codes->shape.size() != 2 || codes->count() == 0 || (packed && part("weight")))
            return false;
        weight.shape = codes->shape;
        weight.codes = {*codes};
        if (!packed)
            return format.element != E2M1 && codes->dtype == (format.element == E4M3 ? DType::Fp8E4M3 : DType::Int8);
        if (format.element == E2M1) {
            weight.shape[1] *= 2;
            weight.codes = {*codes, 4, Numbers::Code::E2M1};
            return codes->dtype == DType::UInt8;
        }
        const std::vector<double> shape = numbersIn("weight_shape", 2);
        const auto rowBytes = static_cast<std::uint64_t>(codes->shape[1]) * 4;
        if (format.element != Integer || codes->dtype != DType::Int32 || shape.empty() ||
            shape[0] != static_cast<double>(codes->shape[0]) ||
            !(shape[1] >= 1 && shape[1] <= 8 * static_cast<double>(rowBytes)))
            return false;
        weight.shape[1] = static_cast<std::int64_t>(shape[1]);
        const auto width = static_cast<std::uint64_t>(shape[1]);
        weight.codes = {*codes, format.bits, Numbers::Code::Offset, width, rowBytes};
        return packedBytes(width, format.bits, 4) == rowBytes;
    }

    bool findScales(const WeightScheme& scheme, ScaledCodes& weight) const
    {
        using enum LowBitFormat::Scaling;
        const LowBitFormat& format = scheme.format;
        if (!part("weight_scale"))
            return false;
        TensorData& scales = weight.scales.emplace(*part("weight_scale"));
        weight.block = {format.scaling == Tensor ? weight.shape[0] : scheme.blockRows,
                        format.group == 0 ? weight.shape[1] : format.group};
        weight.dtype =
            format.element == LowBitFormat::Element::E2M1 || format.unpacksToBf16() ? DType::Bf16 : scales.dtype;
        if (format.scaling == Mx && scales.dtype == DType::UInt8)
            scales.dtype = DType::Fp8E8M0;
        const std::int64_t bands = (weight.shape[0] + weight.block[0] - 1) / weight.block[0];
        if (familyOf(scales.dtype) == DTypeFamily::Integer ||
            (bands > 1 && (scales.shape.empty() || scales.shape[0] != bands)))
            return false;

        // With activation ordering, a group's columns are scattered. A -1 says that the order was never set.
        const TensorData* order = part("weight_g_idx");
        if (order && format.group > 0 && format.scaling != Block &&
            std::ranges::count(numbersIn("weight_g_idx", static_cast<std::uint64_t>(weight.shape[1])), -1) == 0)
            weight.blockOfColumn = *order;
        const std::vector<double> divisor = numbersIn("weight_global_scale", 1);
        if (!divisor.empty())
            weight.divisor = narrowToOdd(divisor[0]);
        return format.scaling == Nv ? !divisor.empty() : !part("weight_global_scale");
    }

    /// Early versions of the library also saved the zeros of a symmetric scheme, and packed no zero points.
    bool findZeros(const LowBitFormat& format, ScaledCodes& weight) const
    {
        const TensorData* zeros = part("weight_zero_point");
        if (!zeros)
            return !format.isAsymmetric;
        weight.zeros = Numbers{*zeros};
        if (zeros->dtype != DType::Int32 || !part("weight_packed") || format.scaling == LowBitFormat::Scaling::Tensor)
            return zeros->count() == part("weight_scale")->count();
        if (zeros->shape.size() != 2 || zeros->count() == 0)
            return false;
        const auto columns = static_cast<std::uint64_t>(zeros->shape[1]);
        weight.zeros = Numbers{*zeros, format.bits, Numbers::Code::Offset, columns, 0, true};
        return weight.zeros->holds(part("weight_scale")->count());
    }

    std::map<std::string_view, const StoredTensor*> m_parts;
};

/// Returns a layer's weight under its likeliest scheme, or else under the only other one that fits its tensors.
std::optional<StoredTensor> compressedWeightOf(const CompressedLayer& layer, const std::string& path,
                                               CompressedConfig& config)
{
    const auto [likeliest, others] = config.schemesFor(path);
    std::optional<StoredTensor> found = likeliest ? layer.weightUnder(*likeliest, path) : std::nullopt;
    if (found)
        return found;
    for (const WeightScheme& scheme : others) {
        std::optional<StoredTensor> weight = layer.weightUnder(scheme, path);
        if (weight && found)
            return std::nullopt;
        if (weight)
            found = std::move(weight);
    }
    return found;
}

void joinLayersUnder(CompressedConfig& config, Checkpoint& checkpoint)
{
    std::map<std::string_view, CompressedLayer> layers;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (CompressedLayer::isPart(lastPart(tensor.name)))
            layers[parentPath(tensor.name)].add(tensor);
    }
    std::map<std::string, std::optional<StoredTensor>, std::less<>> weights;
    std::vector<std::string> undecoded;
    for (const auto& [path, layer] : layers) {
        if (!layer.isCompressed())
            continue;
        if (std::optional<StoredTensor> weight = compressedWeightOf(layer, std::string(path), config))
            weights.emplace(path, std::move(weight));
        else
            undecoded.emplace_back(path);
    }

    std::vector<StoredTensor> tensors;
    for (StoredTensor& tensor : checkpoint.tensors) {
        const auto joined =
            CompressedLayer::isPart(lastPart(tensor.name)) ? weights.find(parentPath(tensor.name)) : weights.end();
        if (joined == weights.end())
            tensors.push_back(std::move(tensor));
        else if (std::optional<StoredTensor> weight = std::exchange(joined->second, std::nullopt))
            tensors.push_back(std::move(*weight));
    }
    checkpoint.tensors = std::move(tensors);
    std::ranges::sort(undecoded, naturalLess);
    if (!undecoded.empty())
        checkpoint.notes.push_back(fmt::format("These layers are shown as their stored tensors, which fit no scheme in "
                                               "config.json that Halfwise can decode: {}.",
                                               listing(undecoded, 3)));
}

} // namespace

void joinCompressedLayers(Checkpoint& checkpoint)
{
    const auto isScale = [](const StoredTensor& tensor) {
        return tensor.name.ends_with("weight_scale") || tensor.name.ends_with("weight_packed");
    };
    // Joining moves tensors, which the indices of ties would not follow. Only shards of other formats have any.
    if (checkpoint.format != &formatNamed("safetensors") || std::ranges::none_of(checkpoint.tensors, isScale) ||
        std::ranges::any_of(checkpoint.tensors, [](const StoredTensor& tensor) { return tensor.tiedTo.has_value(); }))
        return;
    const auto giveUp = [&](std::string_view cause) {
        checkpoint.notes.push_back(fmt::format(
            "Quantised layers are shown as their stored tensors, since config.json cannot be used. {}", cause));
    };
    try {
        const std::filesystem::path folder =
            checkpoint.folder.empty() ? checkpoint.file->path().parent_path() : checkpoint.folder;
        const std::string text = modelConfigIn(folder, {"config_groups"});
        if (text.empty())
            return;
        if (std::optional<CompressedConfig> config = CompressedConfig::of(parseModelConfig(text, "It")))
            joinLayersUnder(*config, checkpoint);
    } catch (const Error& error) {
        giveUp(error.what());
    } catch (const Json::exception& error) {
        giveUp(jsonProblem(error) + '.');
    }
}

} // namespace halfwise
