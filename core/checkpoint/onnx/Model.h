#pragma once

// What Halfwise needs of an ONNX model's messages. Every text and range of bytes lies in the mapped file.

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace halfwise::onnx {

struct Tensor {
    std::string_view name;
    std::string_view message; ///< The whole TensorProto.
    std::vector<std::int64_t> shape;
    std::int64_t type = 0;
    bool isConstant = false; ///< True if a Constant node holds the tensor, and false for an initialiser.
    std::optional<std::string_view> raw;
    bool isExternal = false;
    std::string_view location; ///< The file of external data. `offset` and `length` are decimal numbers, or empty.
    std::string_view offset;
    std::string_view length;
};

struct Node {
    std::string_view op;
    std::vector<std::string_view> inputs;
    std::string_view output; ///< The first output.
    std::vector<std::pair<std::string_view, std::int64_t>> integers;
    std::size_t graph = 0;

    /// Returns an input's name, which is empty if the node lacks that input.
    std::string_view input(std::size_t index) const { return index < inputs.size() ? inputs[index] : ""; }
    std::int64_t attribute(std::string_view name, std::int64_t otherwise) const;
};

/// The names that the main graph or a subgraph defines. Sibling subgraphs may use the same ones.
struct Graph {
    std::size_t parent = 0; ///< The graph around this one. The main graph, the first, is its own.
    std::unordered_map<std::string_view, std::size_t> tensors;
    std::unordered_map<std::string_view, std::size_t> producers;
    std::unordered_map<std::string_view, std::size_t> firstConsumers;
};

struct Model {
    std::vector<Tensor> tensors;
    std::vector<Node> nodes;
    std::vector<Graph> graphs;
    std::size_t sparseTensors = 0;

    /// Parses a file. Throws a bad-input error that begins with `name` if it is cut short, damaged or beyond a limit.
    static Model parse(std::string_view content, const std::string& name);

    /// Returns the index of the tensor that `user` knows by a name, if that is a tensor.
    std::optional<std::size_t> tensorNamed(std::string_view name, const Node& user) const;
    /// Returns the node whose first output `user` knows by a name, or null.
    const Node* producerOf(std::string_view name, const Node& user) const;
    /// Returns the first node of the same graph that takes a node's first output, or null.
    const Node* consumerOf(const Node& node) const;
};

} // namespace halfwise::onnx
