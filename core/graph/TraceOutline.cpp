#include "core/graph/TraceOutline.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/graph/Graph.h"

namespace halfwise {

HALFWISE_JSON_AS(std::shared_ptr<const Site>, value->text, std::make_shared<const Site>(Site{json.get<std::string>()}))
HALFWISE_JSON(Guard, ("kind", kind), ("dtype", dtype))
HALFWISE_JSON(Operation, ("target", target), ("operands", operands), ("results", results), ("source", source),
              ("dtype", tracedDType), ("statement", site, OmittedIfEmpty), ("guard", guard, OmittedIfEmpty))
HALFWISE_JSON(Crossing, ("positions", positions), ("from", from), ("to", to), ("source", source))
HALFWISE_JSON(Call::Item, ("is_call", isCall), ("index", index))
HALFWISE_JSON(Call, ("module", module), ("parent", parent), ("key", key), ("arguments", arguments), ("items", items),
              ("results", results))
HALFWISE_JSON(Value, ("origin", origin), ("index", index), ("call", call))
HALFWISE_JSON(Trace, ("values", values), ("operations", operations), ("calls", calls),
              ("constants_on_cpu", constantsOnCpu), ("outputs", outputs), ("output_names", outputNames), ("loss", loss))
HALFWISE_JSON(BatchInput, ("name", name), ("dtype", data.dtype))

OrderedJson traceOutlineOf(const Graph& graph)
{
    const Batch& batch = graph.batches.at(0);
    const std::size_t trace = graph.variantsFor(0, {}, false).wholePlan.value_or(graph.forms.at(batch.form).stored);
    return {{"module_count", graph.tree->modules().size()},
            {"tensor_count", graph.tree->tensors().size()},
            {"trace", graph.traces.at(trace)},
            {"inputs", batch.inputs}};
}

std::shared_ptr<const Graph> graphFromOutline(const Json& outline, std::shared_ptr<const ModuleTree> tree)
{
    if (outline.at("module_count") != tree->modules().size() || outline.at("tensor_count") != tree->tensors().size())
        throw badInput("The server's trace does not fit the model. Open the model again.");
    auto graph = std::make_shared<Graph>();
    graph->tree = std::move(tree);
    graph->forms.emplace_back();
    outline.at("inputs").get_to(graph->batches.emplace_back().inputs);
    Trace& trace = graph->traces.emplace_back(outline.at("trace").get<Trace>());
    trace.inputCount = graph->batches[0].inputs.size();
    trace.constants.resize(trace.constantsOnCpu.size());
    return graph;
}

} // namespace halfwise
