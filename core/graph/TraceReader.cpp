#include "core/graph/TraceReader.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/graph/Boundaries.h"

#include <set>
#include <sstream>
#include <unordered_map>

namespace halfwise {
namespace {

using Scope = std::unordered_map<std::string, Argument>;

constexpr std::string_view kOperators = "torch.ops.";
/// The most elements in all lists of one graph's nodes together.
constexpr std::size_t kMaxGraphElements = 3'000'000;

/// The assertion operators, which are skipped: they held during tracing, and the first would pin the traced dtype.
const std::set<std::string_view> kAssertions{
    "aten._assert_tensor_metadata.default", "aten._assert_scalar.default",
    "aten._assert_async.default",           "aten._assert_async.msg",
    "aten.sym_constrain_range.default",     "aten.sym_constrain_range_for_size.default"};

Argument literal(Argument::Kind kind, std::int64_t integer)
{
    return {kind, integer, {}, {}, {}};
}

Argument valueArgument(ValueId value)
{
    return literal(Argument::Kind::Value, static_cast<std::int64_t>(value));
}

/// Reads torch.export's tagged unions. `named` turns the name of a tensor or of a symbolic number into an argument.
template <class Named>
Argument readArgument(std::string_view tag, const Json& value, const Named& named)
{
    static const std::map<std::string_view, std::string_view> elementTags{
        {"as_tensors", "as_tensor"},     {"as_ints", "as_int"},
        {"as_floats", "as_float"},       {"as_bools", "as_bool"},
        {"as_strings", "as_string"},     {"as_sym_ints", ""},
        {"as_sym_floats", ""},           {"as_sym_bools", ""},
        {"as_optional_tensors", ""},     {"as_int_lists", "as_ints"},
        {"as_float_lists", "as_floats"}, {"as_nested_tensors", "as_tensors"}};
    // torch.export numbers the seven layouts and the four memory formats from 1.
    static const std::map<std::string_view, std::pair<Argument::Kind, IntegerRange>> integerKinds{
        {"as_int", {Argument::Kind::Integer, {}}},
        {"as_layout", {Argument::Kind::Layout, {1, 7}}},
        {"as_memory_format", {Argument::Kind::MemoryFormat, {1, 4}}}};

    if (const auto element = elementTags.find(tag); element != elementTags.end()) {
        Argument list = literal(Argument::Kind::List, 0);
        for (const Json& item : value.get_ref<const Json::array_t&>())
            list.items.push_back(readArgument(element->second, item, named));
        return list;
    }
    if (tag.empty() || tag.starts_with("as_sym_") || tag == "as_optional_tensor") {
        const auto& members = value.get_ref<const Json::object_t&>();
        if (members.size() != 1 || members.begin()->first.empty())
            throw badInput("an argument is malformed");
        return readArgument(members.begin()->first, members.begin()->second, named);
    }
    if (const auto kind = integerKinds.find(tag); kind != integerKinds.end())
        return literal(kind->second.first, integerFromJson(value, kind->second.second));
    if (tag == "as_tensor")
        return named(value.at("name").get<std::string>());
    if (tag == "as_name")
        return named(value.get<std::string>());
    if (tag == "as_none")
        return {};
    if (tag == "as_bool")
        return literal(Argument::Kind::Bool, value.get<bool>() ? 1 : 0);
    if (tag == "as_float")
        return {Argument::Kind::Real, 0, value.get<double>(), {}, {}};
    if (tag == "as_complex")
        return {Argument::Kind::Complex, 0, {value.at("real").get<double>(), value.at("imag").get<double>()}, {}, {}};
    if (tag == "as_string")
        return {Argument::Kind::Text, 0, {}, value.get<std::string>(), {}};
    if (tag == "as_scalar_type")
        return literal(Argument::Kind::ScalarType, static_cast<std::int64_t>(Pt2Archive::dtypeOfScalarType(value)));
    if (tag == "as_device")
        return literal(Argument::Kind::Device, 0);
    throw badInput("an argument is of the kind '{}', which the engine cannot pass", tag);
}

/// Throws for a graph with too many arguments. An argument takes twice the memory of its JSON, and outlives it.
void checkArgumentCount(const Json& nodes)
{
    std::size_t count = 0;
    for (std::vector<const Json*> open{&nodes}; !open.empty();) {
        const Json& value = *open.back();
        open.pop_back();
        if (value.is_array() && (count += value.size()) > kMaxGraphElements)
            throw badInput("it has over {} operations and arguments, which is more than Halfwise reads",
                           formatCount(kMaxGraphElements));
        for (const Json& child : value) {
            if (child.is_structured())
                open.push_back(&child);
        }
    }
}

std::vector<int> smallIntegers(const Json& list, int least)
{
    const std::vector<std::int64_t> values = integersFromJson(list, {least, std::numeric_limits<int>::max()});
    return {values.begin(), values.end()};
}

/// The innermost line of a Python stack trace that is not PyTorch's own, if there is one.
std::string sourceLine(const std::string& stackTrace)
{
    constexpr std::string_view kBefore = "File \"";
    constexpr std::string_view kBetween = "\", line ";
    std::string found;
    bool foundOwn = false;
    std::istringstream lines(stackTrace);
    for (std::string line; std::getline(lines, line);) {
        const std::size_t start = line.find(kBefore);
        const std::size_t end = line.find(kBetween);
        const auto lacks = [&](const char* part) { return line.find(part) == std::string::npos; };
        const bool own =
            lacks("-packages/torch/") && lacks("/torch/nn/") && lacks("/torch/_"); // an environment may be named so
        if (start == std::string::npos || end == std::string::npos || end < start + kBefore.size() ||
            (foundOwn && !own))
            continue;
        const std::string rest = line.substr(end + kBetween.size());
        found =
            line.substr(start + kBefore.size(), end - start - kBefore.size()) + ':' + rest.substr(0, rest.find(','));
        foundOwn = own;
    }
    return found;
}

/// What the model's own `with` blocks set for the operations inside them.
struct Region {
    AutocastBlocks autocast;
    bool withoutGradient = false;
};

/// Reads a graph's nodes into a trace. The two kinds of file differ in how a node says where it belongs.
class GraphReader
{
public:
    explicit GraphReader(const ModuleTree& tree) : m_tree(tree) {}
    virtual ~GraphReader() = default;

    /// Returns the graph's outputs.
    std::vector<Argument> read(const Json& module)
    {
        checkArgumentCount(module.at("graph"));
        Scope scope;
        for (const Json& spec : module.at("signature").at("input_specs"))
            readInput(spec, scope);
        return readGraph(module.at("graph"), scope, {});
    }

    Trace trace;

protected:
    virtual TensorData constant(const std::string& name) = 0;
    virtual bool liesOnCpu(const Json& /*constantName*/) const { return false; }
    virtual void readNode(const Json& node, Operation operation, Scope& scope) = 0;

    std::size_t moduleAt(const std::string& path) const
    {
        const auto module = m_tree.findModule(path);
        if (!module)
            throw badInput("it calls the unknown module '{}'", path);
        return m_tree.modules()[*module].identity;
    }

    void addOperation(const Json& outputs, Operation operation, std::size_t call, Scope& scope)
    {
        const std::size_t index = trace.operations.size();
        const auto define = [&](const std::string& name) {
            return scope[name] = valueArgument(trace.addValue({Value::Origin::Operation, index, call}));
        };
        for (const Json& output : outputs) {
            operation.outputs.push_back(readArgument("", output, define));
            operation.outputs.back().collectValues(operation.results);
        }
        if (operation.recorded && operation.recorded->size() != operation.results.size())
            throw badInput("{} lacks some of its recorded results", operation.target);
        trace.calls[call].items.push_back({false, index});
        trace.operations.push_back(std::move(operation));
    }

private:
    static Argument lookUp(const Json& argument, const Scope& scope)
    {
        return readArgument("", argument, [&](const std::string& name) {
            const auto found = scope.find(name);
            if (found == scope.end())
                throw badInput("it uses '{}' before making it", name);
            return found->second;
        });
    }

    void readInput(const Json& spec, Scope& scope)
    {
        const auto define = [&](const Json& tensor, Value::Origin origin, std::size_t index) {
            scope[tensor.at("name")] = valueArgument(trace.addValue({origin, index}));
        };
        if (spec.contains("parameter") || spec.contains("buffer")) {
            const std::string kind = spec.begin().key();
            const std::string name = spec[kind].at(kind + "_name");
            const auto tensor = m_tree.findTensor(name);
            if (!tensor)
                throw badInput("it uses the unknown tensor '{}'", name);
            define(spec[kind].at("arg"), Value::Origin::Weight, m_tree.identityOf(*tensor));
        } else if (spec.contains("tensor_constant")) {
            define(spec["tensor_constant"].at("arg"), Value::Origin::Constant, trace.constants.size());
            const Json& name = spec["tensor_constant"].at("tensor_constant_name");
            trace.constants.push_back(constant(name));
            trace.constantsOnCpu.push_back(liesOnCpu(name));
        } else if (spec.contains("user_input") && spec["user_input"].at("arg").contains("as_tensor")) {
            define(spec["user_input"]["arg"]["as_tensor"], Value::Origin::Input, trace.inputCount++);
        }
    }

    std::vector<Argument> readGraph(const Json& graph, Scope& scope, Region region)
    {
        for (const Json& node : graph.at("nodes")) {
            Operation operation;
            const std::string target = node.at("target");
            operation.target = target.starts_with(kOperators) ? target.substr(kOperators.size())
                                                              : "python." + std::string(lastPart(target));
            if (operation.target.starts_with("higher_order.")) {
                inlineRegion(node, operation.target, scope, region);
            } else if (!kAssertions.contains(operation.target)) {
                for (const Json& input : node.at("inputs")) {
                    operation.inputs.emplace_back(input.at("name"), lookUp(input.at("arg"), scope));
                    operation.inputs.back().second.collectValues(operation.operands);
                }
                operation.autocast = region.autocast;
                operation.withoutGradient = region.withoutGradient;
                readNode(node, std::move(operation), scope);
            }
        }
        std::vector<Argument> outputs;
        for (const Json& output : graph.at("outputs"))
            outputs.push_back(lookUp(output, scope));
        return outputs;
    }

    /// `no_grad` and autocast blocks are subgraphs, whose operands follow the block's settings and the graph itself.
    void inlineRegion(const Json& node, const std::string& target, Scope& scope, Region region)
    {
        const Json& inputs = node.at("inputs");
        std::size_t next = 1;
        if (target == "higher_order.wrap_with_autocast") { // (device type, dtype, enabled, cache)
            const Argument dtype = lookUp(inputs.at(1).at("arg"), scope);
            const bool enabled =
                lookUp(inputs.at(2).at("arg"), scope).integer != 0 && dtype.kind == Argument::Kind::ScalarType;
            const std::string device = lookUp(inputs.at(0).at("arg"), scope).text;
            if (device == "cpu" || device == "cuda")
                (device == "cpu" ? region.autocast.cpu : region.autocast.cuda)
                    .emplace(enabled ? std::optional(static_cast<DType>(dtype.integer)) : std::nullopt);
            next = 4;
        } else if (target == "higher_order.wrap_with_set_grad_enabled") {
            region.withoutGradient = lookUp(inputs.at(0).at("arg"), scope).integer == 0;
        } else {
            throw badInput("it uses torch's '{}', and the engine runs ATen operators only. Run the model's source, or "
                           "capture it with Halfwise.",
                           lastPart(target));
        }

        const Json& graph = inputs.at(next++).at("arg").at("as_graph").at("graph");
        Scope inner;
        for (const Json& input : graph.at("inputs")) {
            const Argument operand = lookUp(inputs.at(next++).at("arg"), scope);
            readArgument("", input, [&](const std::string& name) { return inner[name] = operand; });
        }
        const std::vector<Argument> results = readGraph(graph, inner, region);
        std::size_t taken = 0;
        for (const Json& output : node.at("outputs")) {
            const bool isNamed = !output.contains("as_none");
            readArgument("", output, [&](const std::string& name) { return scope[name] = results.at(taken++); });
            taken += isNamed ? 0 : 1;
        }
    }

    const ModuleTree& m_tree;
};

class CapturedGraphReader : public GraphReader
{
public:
    CapturedGraphReader(const Pt2Archive& archive, const ModuleTree& tree, const Json& description, const Json& sites)
        : GraphReader(tree), m_archive(archive), m_description(description),
          m_constantsOnCpu(description.value("constants_on_cpu", std::set<std::string>())),
          m_calls(description.at("calls").size())
    {
        for (const Json& site : sites)
            m_sites.push_back(readSite(site));
    }

private:
    TensorData constant(const std::string& name) override
    {
        return m_archive.readCapturedTensor(m_description.at("constants").at(name));
    }

    bool liesOnCpu(const Json& constantName) const override { return m_constantsOnCpu.contains(constantName); }

    void readNode(const Json& node, Operation operation, Scope& scope) override
    {
        const Json& tags = node.at("halfwise");
        const std::size_t call = tags.contains("call") ? callAt(tags["call"].get<std::size_t>(), 0) : Trace::kOutside;
        operation.source = tags.value("source", "");
        operation.withoutGradient = tags.value("no_grad", false); // the whole trace was made with gradients off
        operation.staysOnCpu = tags.value("on_cpu", false);
        if (tags.contains("dtype"))
            operation.tracedDType = Pt2Archive::dtypeOfScalarType(tags["dtype"]);
        if (const auto site = tags.find("site"); site != tags.end()) {
            operation.site = m_sites.at(site->at(0).get<std::size_t>());
            const std::vector<int> numbers = smallIntegers(*site, -1);
            operation.siteOperands.assign(numbers.begin() + 1, numbers.end());
        }
        if (tags.contains("autocast"))
            operation.autocast = {blockIn(tags["autocast"], "cpu"), blockIn(tags["autocast"], "cuda")};
        if (tags.contains("random"))
            operation.randomState = {constant(tags["random"]),
                                     m_description.at("device") == "cuda" && !operation.staysOnCpu};
        if (tags.contains("recorded"))
            readRecordedResults(tags["recorded"], operation);
        if (tags.contains("guard"))
            readGuard(tags["guard"], operation);
        if (!tags.contains("mark")) {
            addOperation(node.at("outputs"), std::move(operation), call, scope);
            return;
        }

        const std::string kind = tags["mark"].at("kind");
        ValueId value = operation.operands.at(0);
        if (kind == "guard") {
            readGuard(Json::object(), operation);
            addOperation(Json::array(), std::move(operation), call, scope);
        } else if (kind != "skip") {
            value = trace.addCrossing(call, kind == "enter" ? Value::Origin::Argument : Value::Origin::Result, value,
                                      smallIntegers(tags["mark"].at("positions"), 0), operation.source);
        }
        scope[node.at("outputs").at(0).at("as_tensor").at("name")] = valueArgument(value);
    }

    static AutocastBlocks::Block blockIn(const Json& blocks, const char* device)
    {
        return blocks.contains(device)
                   ? AutocastBlocks::Block(std::in_place, blocks[device].get<std::optional<DType>>())
                   : std::nullopt;
    }

    void readRecordedResults(const Json& names, Operation& operation)
    {
        constexpr std::string_view kUsualOverload = ".default";
        if (operation.target.ends_with(kUsualOverload))
            operation.target.resize(operation.target.size() - kUsualOverload.size());
        operation.recorded.emplace();
        for (const Json& name : names)
            operation.recorded->push_back(constant(name));
    }

    void readGuard(const Json& expected, Operation& operation) const
    {
        using enum Guard::Kind;
        Guard guard;
        if (expected.contains("number")) {
            const auto refuse = [](const std::string&) -> Argument { throw badInput("a guard is malformed"); };
            guard = {Number, readArgument("", expected["number"], refuse)};
        } else if (expected.contains("digest")) {
            guard = {.kind = Values, .text = expected["digest"]};
        } else if (expected.contains("dtype")) {
            guard = {.kind = DType, .dtype = expected["dtype"]};
        } else if (expected.contains("device")) {
            guard = {.kind = Device, .text = expected["device"]};
        }
        if (operation.operands.size() != (guard.kind == Device ? 0 : 1) ||
            (guard.kind == DType && trace.values[operation.operands[0]].origin != Value::Origin::Weight))
            throw badInput("a guard is malformed");
        operation.target = Operation::kGuard;
        operation.guard = guard;
    }

    /// A call joins its parent's items when its first node comes.
    std::size_t callAt(std::size_t recorded, std::size_t depth)
    {
        if (depth > ModuleTree::kMaxDepth)
            throw badInput("its calls are nested more than {} deep", ModuleTree::kMaxDepth);
        if (m_calls.at(recorded) == Trace::kOutside) {
            const Json& call = m_description["calls"].at(recorded);
            const std::size_t parent =
                call.at("parent").is_null() ? Trace::kOutside : callAt(call["parent"].get<std::size_t>(), depth + 1);
            m_calls[recorded] = trace.addCall(moduleAt(call.at("module")), parent);
            if (call.contains("dtype"))
                trace.calls.back().dtype = call["dtype"].get<DType>();
        }
        return m_calls[recorded];
    }

    const Pt2Archive& m_archive;
    const Json& m_description;
    std::set<std::string> m_constantsOnCpu;
    std::vector<std::size_t> m_calls;
    std::vector<std::shared_ptr<const Site>> m_sites;
};

class PlainGraphReader : public GraphReader
{
public:
    PlainGraphReader(const Pt2Archive& archive, const ModuleTree& tree)
        : GraphReader(tree), m_archive(archive), m_open{{"", trace.addCall(ModuleTree::kRoot, Trace::kOutside)}}
    {
    }

private:
    TensorData constant(const std::string& name) override { return m_archive.readPayload(name); }

    void readNode(const Json& node, Operation operation, Scope& scope) override
    {
        std::vector<ModuleFrame> frames = Pt2Archive::moduleStack(node);
        std::erase_if(frames, [](const ModuleFrame& frame) { return frame.path.empty(); });
        if (frames.size() > ModuleTree::kMaxDepth)
            throw badInput("its calls are nested more than {} deep", ModuleTree::kMaxDepth);
        std::size_t shared = 0;
        while (shared < frames.size() && shared + 1 < m_open.size() && m_open[shared + 1].first == frames[shared].call)
            ++shared;
        m_open.resize(shared + 1);
        for (; shared < frames.size(); ++shared)
            m_open.emplace_back(frames[shared].call,
                                trace.addCall(moduleAt(frames[shared].path), m_open.back().second));

        operation.source = sourceLine(node.at("metadata").value("stack_trace", ""));
        addOperation(node.at("outputs"), std::move(operation), m_open.back().second, scope);
    }

    const Pt2Archive& m_archive;
    std::vector<std::pair<std::string, std::size_t>> m_open; ///< the calls under way, the root's first
};

/// The keys of what a plain export returns, if that is a flat dict, and otherwise the positions.
std::vector<std::string> plainOutputNames(const Json& module, std::size_t outputCount)
{
    const Json spec = parseJson(module.at("module_call_graph").at(0).at("signature").at("out_spec").get<std::string>(),
                                "its list of outputs");
    const Json& context = spec.at(1).at("context");
    const std::string text = context.is_string() ? context.get<std::string>() : "";
    const Json keys = Json::accept(text) ? parseJson(text, "its list of outputs") : Json();
    std::vector<std::string> names;
    for (std::size_t position = 0; position < outputCount; ++position) {
        const bool hasKey = keys.is_array() && keys.size() == outputCount && keys[position].is_string();
        names.push_back(hasKey             ? keys[position].get<std::string>()
                        : outputCount == 1 ? "output"
                                           : std::to_string(position));
    }
    return names;
}

} // namespace

Trace readCapturedTrace(const Pt2Archive& archive, const ModuleTree& tree, const Json& description)
{
    const Json content = archive.readJson(description.at("file"));
    CapturedGraphReader reader(archive, tree, description, content.at("sites"));
    std::vector<ValueId> outputs;
    for (const Argument& output : reader.read(content))
        output.collectValues(outputs);
    if (!description.at("loss").is_null())
        reader.trace.loss = outputs.at(description["loss"].get<std::size_t>());
    outputs.resize(std::min(outputs.size(), description.at("outputs").size()));
    description["outputs"].get_to(reader.trace.outputNames);
    reader.trace.outputNames.resize(outputs.size());
    reader.trace.outputs = std::move(outputs);
    reader.trace.onCuda = description.at("device") == "cuda";
    return std::move(reader.trace);
}

Trace readPlainTrace(const Pt2Archive& archive, const ModuleTree& tree)
{
    const Json& module = archive.program().at("graph_module");
    PlainGraphReader reader(archive, tree);
    const std::vector<Argument> all = reader.read(module);

    std::vector<std::size_t> returned;
    for (std::size_t index = 0; index < all.size(); ++index) {
        if (module.at("signature").at("output_specs").at(index).contains("user_output"))
            returned.push_back(index);
    }
    const std::vector<std::string> names = plainOutputNames(module, returned.size());
    Trace& trace = reader.trace;
    for (std::size_t position = 0; position < returned.size(); ++position) {
        if (!module["graph"]["outputs"][returned[position]].contains("as_tensor"))
            continue;
        all[returned[position]].collectValues(trace.outputs);
        trace.outputNames.resize(trace.outputs.size(), names[position]);
        if (names[position] == "loss")
            trace.loss = trace.outputs.back();
    }
    inferBoundaries(trace);
    return std::move(trace);
}

} // namespace halfwise
