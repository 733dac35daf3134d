#include "core/checkpoint/onnx/Model.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <protozero/pbf_reader.hpp>

namespace halfwise::onnx {
namespace {

/// Protobuf's own parsers stop at 100 levels of messages, and a subgraph takes three.
constexpr int kMaxGraphDepth = 33;
/// The most graphs, nodes, inputs and attributes together.
constexpr std::size_t kMaxGraphItems = 3'000'000;

using Message = protozero::pbf_reader;

// The cases of a switch over `tag_and_type`. A field that has another wire type than expected is skipped as unknown.
constexpr std::uint32_t integerField(std::uint32_t number)
{
    return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}

constexpr std::uint32_t bytesField(std::uint32_t number)
{
    return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}

std::string_view bytesOf(Message& field)
{
    const protozero::data_view view = field.get_view();
    return {view.data(), view.size()};
}

/// Reads the messages of onnx.proto. The number of each field is given with its name there.
class ModelParser
{
public:
    explicit ModelParser(const std::string& name) : m_name(name) {}

    void readGraph(std::string_view bytes, std::size_t parent, int depth)
    {
        if (depth > kMaxGraphDepth)
            throw badInput("{} nests graphs more than {} levels deep, so it is probably damaged. Export it again.",
                           m_name, kMaxGraphDepth);
        countItem(4); // a graph's tables take the memory of several nodes
        const std::size_t graph = model.graphs.size();
        model.graphs.push_back({parent});
        for (Message field(bytes.data(), bytes.size()); field.next();) {
            switch (field.tag_and_type()) {
            case bytesField(1): readNode(bytesOf(field), graph, depth); break;       // node
            case bytesField(5): addTensor(readTensor(bytesOf(field)), graph); break; // initializer
            case bytesField(15): ++model.sparseTensors; [[fallthrough]];             // sparse_initializer
            default: field.skip();
            }
        }
    }

    Model model;

private:
    void countItem(std::size_t weight = 1)
    {
        if ((m_items += weight) > kMaxGraphItems)
            throw badInput("{} has over {} nodes, inputs and attributes, which is more than Halfwise opens.", m_name,
                           formatCount(kMaxGraphItems));
    }

    void addTensor(Tensor tensor, std::size_t graph)
    {
        m_nameBytes += tensor.name.size() + tensor.shape.size() * sizeof(std::int64_t);
        if (model.tensors.size() == kMaxTensors || m_nameBytes > kMaxNameBytes)
            throw badInput("{} has over {} tensors, or over {} of their names, which is more than Halfwise opens.",
                           m_name, formatCount(kMaxTensors), formatBytes(kMaxNameBytes));
        if (!tensor.name.empty())
            model.graphs[graph].tensors.emplace(tensor.name, model.tensors.size());
        model.tensors.push_back(std::move(tensor));
    }

    static void readExternalEntry(std::string_view bytes, Tensor& tensor)
    {
        std::string_view key;
        std::string_view value;
        for (Message field(bytes.data(), bytes.size()); field.next();) {
            switch (field.tag_and_type()) {
            case bytesField(1): key = bytesOf(field); break;
            case bytesField(2): value = bytesOf(field); break;
            default: field.skip();
            }
        }
        if (key == "location" || key == "offset" || key == "length")
            (key == "location" ? tensor.location : key == "offset" ? tensor.offset : tensor.length) = value;
    }

    static Tensor readTensor(std::string_view bytes)
    {
        Tensor tensor{.message = bytes};
        const auto addAxis = [&](std::int64_t length) {
            if (tensor.shape.size() <= kMaxDimensions) // one too many suffices to refuse the shape
                tensor.shape.push_back(length);
        };
        for (Message field(bytes.data(), bytes.size()); field.next();) {
            switch (field.tag_and_type()) {
            case integerField(1): addAxis(field.get_int64()); break; // dims
            case bytesField(1):
                for (const std::int64_t length : field.get_packed_int64())
                    addAxis(length);
                break;
            case integerField(2): tensor.type = field.get_int64(); break;             // data_type
            case bytesField(8): tensor.name = bytesOf(field); break;                  // name
            case bytesField(9): tensor.raw = bytesOf(field); break;                   // raw_data
            case bytesField(13): readExternalEntry(bytesOf(field), tensor); break;    // external_data
            case integerField(14): tensor.isExternal = field.get_int64() == 1; break; // data_location
            default: field.skip();
            }
        }
        return tensor;
    }

    /// Returns the tensor of an attribute that is named "value".
    std::optional<Tensor> readAttribute(std::string_view bytes, Node& node, int depth)
    {
        countItem();
        std::string_view name;
        std::optional<std::int64_t> integer;
        std::optional<Tensor> tensor;
        for (Message field(bytes.data(), bytes.size()); field.next();) {
            switch (field.tag_and_type()) {
            case bytesField(1): name = bytesOf(field); break;                             // name
            case integerField(3): integer = field.get_int64(); break;                     // i
            case bytesField(5): tensor = readTensor(bytesOf(field)); break;               // t
            case bytesField(6):                                                           // g
            case bytesField(11): readGraph(bytesOf(field), node.graph, depth + 1); break; // graphs
            case integerField(20):                                                        // type
                if (field.get_int64() == 2) // some writers leave out an integer that is zero
                    integer = integer.value_or(0);
                break;
            case bytesField(22): ++model.sparseTensors; [[fallthrough]]; // sparse_tensor
            default: field.skip();
            }
        }
        if (integer)
            node.integers.emplace_back(name, *integer);
        return name == "value" ? tensor : std::nullopt;
    }

    void readNode(std::string_view bytes, std::size_t graph, int depth)
    {
        countItem();
        Node node{.graph = graph};
        std::optional<Tensor> value;
        for (Message field(bytes.data(), bytes.size()); field.next();) {
            switch (field.tag_and_type()) {
            case bytesField(1): // input
                countItem();
                node.inputs.push_back(bytesOf(field));
                break;
            case bytesField(2): // output
                if (const std::string_view output = bytesOf(field); node.output.empty())
                    node.output = output;
                break;
            case bytesField(4): node.op = bytesOf(field); break; // op_type
            case bytesField(5):                                  // attribute
                if (std::optional<Tensor> tensor = readAttribute(bytesOf(field), node, depth))
                    value = std::move(tensor);
                break;
            default: field.skip();
            }
        }
        if (value && node.op == "Constant") {
            value->name = node.output;
            value->isConstant = true;
            return addTensor(std::move(*value), graph);
        }
        if (!node.output.empty())
            model.graphs[graph].producers.emplace(node.output, model.nodes.size());
        for (const std::string_view input : node.inputs)
            model.graphs[graph].firstConsumers.emplace(input, model.nodes.size());
        model.nodes.push_back(std::move(node));
    }

    const std::string& m_name;
    std::size_t m_items = 0;
    std::size_t m_nameBytes = 0;
};

/// Returns the main graph's message, or nothing if the file ends before the model does. Writers put the operator sets,
/// which every model has, after the graph.
std::optional<std::string_view> mainGraphIn(std::string_view content)
{
    std::optional<std::string_view> graph;
    bool hasOperatorSets = false;
    try {
        for (Message field(content.data(), content.size()); field.next();) {
            hasOperatorSets = hasOperatorSets || field.tag_and_type() == bytesField(8);
            if (field.tag_and_type() == bytesField(7))
                graph = bytesOf(field);
            else
                field.skip();
        }
    } catch (const protozero::end_of_buffer_exception&) {
        return std::nullopt;
    }
    return hasOperatorSets ? graph : std::nullopt;
}

std::optional<std::size_t> lookUpOutwards(const Model& model, const Node& user, std::string_view name,
                                          std::unordered_map<std::string_view, std::size_t> Graph::*table)
{
    for (std::size_t graph = user.graph;; graph = model.graphs[graph].parent) {
        const auto& names = model.graphs[graph].*table;
        if (const auto found = names.find(name); found != names.end())
            return found->second;
        if (graph == 0)
            return std::nullopt;
    }
}

} // namespace

std::int64_t Node::attribute(std::string_view name, std::int64_t otherwise) const
{
    for (const auto& [key, value] : integers) {
        if (key == name)
            return value;
    }
    return otherwise;
}

Model Model::parse(std::string_view content, const std::string& name)
{
    try {
        const std::optional<std::string_view> graph = mainGraphIn(content);
        if (!graph)
            throw badInput("{} is incomplete: it ends inside its ONNX model, after {}. Download it again.", name,
                           formatBytes(content.size()));
        ModelParser parser(name);
        parser.readGraph(*graph, 0, 0);
        return std::move(parser.model);
    } catch (const protozero::exception&) {
        throw badInput("{} begins as an ONNX model does, and is damaged or incomplete further on. Download it again.",
                       name);
    }
}

std::optional<std::size_t> Model::tensorNamed(std::string_view name, const Node& user) const
{
    return lookUpOutwards(*this, user, name, &Graph::tensors);
}

const Node* Model::producerOf(std::string_view name, const Node& user) const
{
    const std::optional<std::size_t> node = lookUpOutwards(*this, user, name, &Graph::producers);
    return node ? &nodes[*node] : nullptr;
}

const Node* Model::consumerOf(const Node& node) const
{
    const auto found = graphs[node.graph].firstConsumers.find(node.output);
    return found == graphs[node.graph].firstConsumers.end() ? nullptr : &nodes[found->second];
}

} // namespace halfwise::onnx
