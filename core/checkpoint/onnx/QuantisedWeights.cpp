#include "core/checkpoint/onnx/QuantisedWeights.h"

#include "core/numeric/lowbit/Packing.h"

#include <fmt/format.h>

#include <algorithm>

namespace halfwise::onnx {
namespace {

/// Which values of a weight share a scale, if it has more than one.
enum class Sharing {
    AsAttributesSay, ///< As DequantizeLinear's `axis` and `block_size` say.
    WholeTensor,
    FirstAxis,
    SecondAxis,
    LastAxis,
    GemmColumns,
    LstmColumns, ///< A direction, or a column of one.
    MatMulBlocks,
    GatherBlocks,
    Unknown,
};

/// An operator that takes a quantised weight, with the positions of its inputs.
struct WeightReader {
    std::string_view op;
    std::size_t codes;
    std::optional<std::size_t> scales; ///< Absent where later nodes scale the operator's integer result.
    std::size_t zeros;
    Sharing sharing;
};

/// ONNX's own operators, and those of ONNX Runtime that its quantisers and its optimiser write.
constexpr std::array kWeightReaders{
    WeightReader{"DequantizeLinear", 0, 1, 2, Sharing::AsAttributesSay},
    WeightReader{"MatMulInteger", 1, std::nullopt, 3, Sharing::LastAxis},
    WeightReader{"ConvInteger", 1, std::nullopt, 3, Sharing::FirstAxis},
    WeightReader{"QLinearMatMul", 3, 4, 5, Sharing::LastAxis},
    WeightReader{"QLinearConv", 3, 4, 5, Sharing::FirstAxis},
    WeightReader{"QLinearConvTranspose", 3, 4, 5, Sharing::SecondAxis},
    WeightReader{"QGemm", 3, 4, 5, Sharing::GemmColumns},
    WeightReader{"QAttention", 1, 4, 7, Sharing::LastAxis},
    WeightReader{"DynamicQuantizeMatMul", 1, 2, 3, Sharing::LastAxis},
    WeightReader{"MatMulIntegerToFloat", 1, 3, 5, Sharing::LastAxis},
    WeightReader{"DynamicQuantizeLSTM", 1, 8, 9, Sharing::LstmColumns},
    WeightReader{"DynamicQuantizeLSTM", 2, 10, 11, Sharing::LstmColumns},
    WeightReader{"MatMulNBits", 1, 2, 3, Sharing::MatMulBlocks},
    WeightReader{"GatherBlockQuantized", 0, 2, 3, Sharing::GatherBlocks},
    // The rows that a Gather takes from a quantised table, and constants, can be any operand.
    WeightReader{"MatMulInteger", 0, std::nullopt, 2, Sharing::WholeTensor},
    WeightReader{"MatMulIntegerToFloat", 0, 2, 4, Sharing::WholeTensor},
    WeightReader{"QLinearMatMul", 0, 1, 2, Sharing::WholeTensor},
    WeightReader{"QGemm", 0, 1, 2, Sharing::WholeTensor},
    WeightReader{"QLinearAdd", 0, 1, 2, Sharing::WholeTensor},
    WeightReader{"QLinearAdd", 3, 4, 5, Sharing::WholeTensor},
    WeightReader{"QLinearMul", 0, 1, 2, Sharing::WholeTensor},
    WeightReader{"QLinearMul", 3, 4, 5, Sharing::WholeTensor},
    WeightReader{"MatMulBnb4", 1, 2, SIZE_MAX, Sharing::Unknown},
};

/// Gives each run of `length` indices along an axis its own scale. With `alone`, the other axes have none of theirs.
bool blockAlong(ScaledCodes& weight, std::int64_t axis, std::int64_t length, bool alone)
{
    const std::int64_t rank = std::ssize(weight.shape);
    if (axis < -rank || axis >= rank)
        return false;
    weight.block = alone ? weight.shape : std::vector<std::int64_t>(weight.shape.size(), 1);
    weight.block[static_cast<std::size_t>(axis < 0 ? axis + rank : axis)] = length;
    return true;
}

/// Reads the bytes of a tensor's last axis as a row of `length` packed codes.
void unpackRows(Numbers& numbers, int bits, std::uint64_t length)
{
    numbers.bits = bits;
    numbers.rowLength = length;
    numbers.rowBytes = packedBytes(length, bits);
}

bool holdsBytes(const Numbers& numbers)
{
    return numbers.bits == 0 && numbers.data.dtype == DType::UInt8;
}

class WeightFinder
{
public:
    WeightFinder(const Model& model, const std::vector<std::optional<StoredValues>>& values,
                 const std::string& fileName)
        : m_model(model), m_values(values), m_fileName(fileName)
    {
    }

    void examine(const Node& node, const WeightReader& reader)
    {
        bool isMoved = false;
        const std::optional<std::size_t> codes = sourceOf(node.input(reader.codes), node, &isMoved);
        const StoredValues* stored = valuesAt(codes);
        if (!codes || !stored || isPlanDType(stored->numbers.data.dtype))
            return;
        const auto scales = reader.scales ? sourceOf(node.input(*reader.scales), node) : scalesAfter(node, *codes);
        const auto zeros = sourceOf(node.input(reader.zeros), node);
        for (const std::optional<std::size_t>& part : {scales, zeros}) {
            if (part)
                found.scales.insert(*part);
        }
        if (const auto earlier = m_parts.find(*codes); earlier != m_parts.end()) {
            if (scales && !(areEqual(earlier->second.first, scales) && areEqual(earlier->second.second, zeros))) {
                found.decoded.erase(*codes);
                found.undecoded.insert(*codes);
            }
            return;
        }

        constexpr int kMostAttempts = 8; // each may check as many indices as the weight has columns
        found.undecoded.insert(*codes);
        if (++m_attempts[*codes] > kMostAttempts)
            return;
        const StoredValues* scale = valuesAt(scales);
        if (!scale || scale->numbers.bits > 0 || (!valuesAt(zeros) && !node.input(reader.zeros).empty()))
            return;
        const TensorData& factors = scale->numbers.data;
        ScaledCodes weight{isPlanDType(factors.dtype) ? factors.dtype : DType::Fp32, stored->shape, stored->shape,
                           stored->numbers, factors};
        weight.dtype = dtypeWithId(node.attribute("output_dtype", 0)).value_or(weight.dtype);
        if (const StoredValues* zero = valuesAt(zeros))
            weight.zeros = zero->numbers;
        if ((isMoved && factors.count() != 1) || !layOut(weight, factors.shape, node, reader.sharing))
            return;
        const std::string subject = fmt::format("{}: tensor '{}'", m_fileName, m_model.tensors[*codes].name);
        if (std::optional<TensorData> values = weight.values(subject)) {
            const bool wasUnpacked = weight.codes.bits != stored->numbers.bits;
            found.decoded[*codes] = {wasUnpacked ? fmt::format("uint{}", weight.codes.bits)
                                                 : std::string(stored->typeName),
                                     std::move(*values)};
            found.undecoded.erase(*codes);
            m_parts[*codes] = {scales, zeros};
        }
    }

    QuantisedWeights found;

private:
    using Index = std::optional<std::size_t>;

    const StoredValues* valuesAt(Index tensor) const
    {
        return tensor && m_values[*tensor] ? &m_values[*tensor].value() : nullptr;
    }

    /// Returns whether two scales or zero points are one tensor, or small copies of each other.
    bool areEqual(Index first, Index second)
    {
        constexpr std::uint64_t kLargestCompared = 4096;
        const StoredValues* one = valuesAt(first);
        const StoredValues* other = valuesAt(second);
        return one == other ||
               (one && other && one->typeName == other->typeName && one->numbers.data.count() <= kLargestCompared &&
                one->numbers.data.count() == other->numbers.data.count() &&
                std::ranges::equal(bytesOf(*one), bytesOf(*other)));
    }

    /// Reading a tensor may parse a message of any length, so each is read once.
    Bytes bytesOf(const StoredValues& values)
    {
        if (!m_compared.contains(&values))
            m_compared.emplace(&values, contiguous(values.numbers.data));
        return m_compared.at(&values).bytes;
    }

    /// Returns the tensor behind a name, through Identity. With `isMoved` it also looks through the operators that only
    /// pick or move values, as the Gather of a quantised embedding does, and says whether it did.
    Index sourceOf(std::string_view name, const Node& user, bool* isMoved = nullptr) const
    {
        constexpr int kLongestChain = 4;
        const Node* node = &user;
        for (int step = 0; step < kLongestChain && !name.empty(); ++step) {
            if (const Index tensor = m_model.tensorNamed(name, *node))
                return tensor;
            node = m_model.producerOf(name, *node);
            if (node && isMoved && (node->op == "Gather" || node->op == "Transpose" || node->op == "Reshape"))
                *isMoved = true;
            else if (!node || node->op != "Identity")
                break;
            name = node->input(0);
        }
        return std::nullopt;
    }

    /// Dynamic quantisation casts an integer product, and multiplies it by the product of two scales: the input's,
    /// which is computed, and the weight's. A convolution's bias may be added in between.
    Index scalesAfter(const Node& product, std::size_t codes) const
    {
        const Node* before = &product;
        const Node* scaling = m_model.consumerOf(product);
        for (int step = 0; step < 2 && scaling && (scaling->op == "Cast" || scaling->op == "Add"); ++step)
            scaling = m_model.consumerOf(*(before = scaling));
        if (!scaling || scaling->op != "Mul")
            return std::nullopt;
        const Node* both = m_model.producerOf(scaling->input(scaling->input(0) == before->output ? 1 : 0), *scaling);
        if (!both || both->op != "Mul")
            return std::nullopt;
        const Index first = sourceOf(both->input(0), *both);
        const Index second = sourceOf(both->input(1), *both);
        if (!first || !second)
            return first ? first : second;
        // Both operands are stored, and only the names tell their scales apart: "w_scale" goes with "w_quantized".
        const auto stemOf = [&](std::size_t tensor) {
            const std::string_view name = m_model.tensors[tensor].name;
            return name.substr(0, name.rfind('_'));
        };
        return stemOf(*first) == stemOf(codes) ? first : stemOf(*second) == stemOf(codes) ? second : std::nullopt;
    }

    bool layOut(ScaledCodes& weight, const std::vector<std::int64_t>& scales, const Node& node, Sharing sharing) const
    {
        const bool hasOneScale = std::ranges::all_of(scales, [](std::int64_t length) { return length == 1; });
        const std::int64_t length = node.attribute("block_size", 0);
        switch (sharing) {
        case Sharing::AsAttributesSay:
            return hasOneScale || blockAlong(weight, node.attribute("axis", 1), length > 0 ? length : 1, length <= 0);
        case Sharing::WholeTensor: return hasOneScale;
        case Sharing::FirstAxis: return hasOneScale || blockAlong(weight, 0, 1, true);
        case Sharing::SecondAxis: return hasOneScale || blockAlong(weight, 1, 1, true);
        case Sharing::LastAxis: return hasOneScale || (scales.back() > 1 && blockAlong(weight, -1, 1, true));
        case Sharing::GemmColumns:
            return hasOneScale || blockAlong(weight, node.attribute("transB", 0) != 0 ? 0 : 1, 1, true);
        case Sharing::LstmColumns:
            return weight.shape.size() == 3 && (scales.size() == 2 ? blockAlong(weight, 1, weight.shape[1], false)
                                                                   : blockAlong(weight, 0, 1, true));
        case Sharing::MatMulBlocks: return layOutMatMulBlocks(weight, node);
        case Sharing::GatherBlocks: return layOutGatherBlocks(weight, scales, node);
        default: return false;
        }
    }

    /// MatMulNBits stands for a K × N matrix. It stores the transpose, with each row padded to whole blocks.
    bool layOutMatMulBlocks(ScaledCodes& weight, const Node& node) const
    {
        const std::int64_t bits = node.attribute("bits", 4);
        const std::int64_t length = node.attribute("block_size", 0);
        const std::int64_t width = node.attribute("K", 0);
        const std::int64_t rows = node.attribute("N", 0);
        const auto isWithin = [](std::int64_t value, std::int64_t most) { return value >= 1 && value <= most; };
        constexpr std::int64_t kLongestSide = 1 << 23;
        if (!holdsBytes(weight.codes) || !isWithin(bits, 8) || !isWithin(length, kLongestSide) ||
            !isWithin(width, kLongestSide) || !isWithin(rows, kLongestSide) ||
            node.attribute("weight_prepacked", 0) != 0)
            return false;
        const std::int64_t blocks = (width + length - 1) / length;
        weight.shape = {rows, blocks * length};
        weight.block = {1, length};
        weight.transposedColumns = width;
        unpackRows(weight.codes, static_cast<int>(bits), static_cast<std::uint64_t>(blocks * length));
        weight.commonZero = static_cast<float>(1 << (bits - 1));
        if (weight.zeros && holdsBytes(*weight.zeros))
            unpackRows(*weight.zeros, static_cast<int>(bits), static_cast<std::uint64_t>(blocks));
        if (const StoredValues* order = valuesAt(sourceOf(node.input(4), node)))
            weight.blockOfColumn = order->numbers.data;
        return weight.blockOfColumn || node.input(4).empty();
    }

    /// GatherBlockQuantized takes ONNX's own small types, or bytes that are packed along the last axis.
    static bool layOutGatherBlocks(ScaledCodes& weight, const std::vector<std::int64_t>& scales, const Node& node)
    {
        if (weight.shape.empty() || scales.size() != weight.shape.size())
            return false;
        if (const std::int64_t bits = node.attribute("bits", 4); holdsBytes(weight.codes)) {
            if (bits != 2 && bits != 4 && bits != 8)
                return false;
            weight.shape.back() *= 8 / bits;
            unpackRows(weight.codes, static_cast<int>(bits), static_cast<std::uint64_t>(weight.shape.back()));
            weight.commonZero = static_cast<float>(1 << (bits - 1));
            if (weight.zeros && holdsBytes(*weight.zeros))
                unpackRows(*weight.zeros, static_cast<int>(bits), static_cast<std::uint64_t>(scales.back()));
        }
        if (!blockAlong(weight, node.attribute("quantize_axis", 1), node.attribute("block_size", 128), false))
            return false;
        for (std::size_t axis = 0; axis < scales.size(); ++axis)
            weight.block[axis] = scales[axis] == 1 ? weight.shape[axis] : weight.block[axis];
        return true;
    }

    const Model& m_model;
    const std::vector<std::optional<StoredValues>>& m_values;
    const std::string& m_fileName;
    std::map<std::size_t, int> m_attempts;
    std::map<const StoredValues*, TensorData> m_compared;
    std::map<std::size_t, std::pair<Index, Index>> m_parts; ///< The scales and zero points of each decoded weight.
};

} // namespace

QuantisedWeights findQuantisedWeights(const Model& model, const std::vector<std::optional<StoredValues>>& values,
                                      const std::string& fileName)
{
    WeightFinder finder(model, values, fileName);
    for (const Node& node : model.nodes) {
        for (const WeightReader& reader : kWeightReaders) {
            if (node.op == reader.op)
                finder.examine(node, reader);
        }
    }
    return std::move(finder.found);
}

} // namespace halfwise::onnx
