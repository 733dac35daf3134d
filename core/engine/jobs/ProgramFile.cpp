#include "core/engine/jobs/ProgramFile.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/checkpoint/safetensors/Safetensors.h"

#include <fmt/core.h>

namespace halfwise {
namespace {

using Kind = Argument::Kind;
using Slots = std::vector<std::size_t>::const_iterator;

Json nameOf(std::optional<at::ScalarType> type)
{
    return type ? Json(dtypeName(dtypeOf(*type))) : Json();
}

Json argumentToJson(const Argument& argument, const Step& step, Slots& operand)
{
    switch (argument.kind) {
    case Kind::None: return {};
    case Kind::Bool: return argument.integer != 0;
    case Kind::Integer: return argument.integer;
    case Kind::Text: return argument.text;
    case Kind::Real: return {{"real", argument.number.real()}};
    case Kind::Complex: return {{"complex", {argument.number.real(), argument.number.imag()}}};
    case Kind::ScalarType: return {{"dtype", dtypeName(step.literal(static_cast<DType>(argument.integer)))}};
    case Kind::Device: return {{"device", "cpu"}};
    case Kind::Layout: return {{"layout", argument.integer}};
    case Kind::MemoryFormat: return {{"memory_format", argument.integer}};
    case Kind::Value: return {{"value", *operand++}};
    case Kind::List: break;
    }
    Json list = Json::array();
    for (const Argument& item : argument.items)
        list.push_back(argumentToJson(item, step, operand));
    return list;
}

Json resultsToJson(const std::vector<Argument>& outputs, Slots& result)
{
    Json list = Json::array();
    for (const Argument& output : outputs)
        list.push_back(output.kind == Kind::Value  ? Json(*result++)
                       : output.kind == Kind::List ? resultsToJson(output.items, result)
                                                   : Json());
    return list;
}

Json callToJson(const Instruction& instruction, const RepairActions& remedy)
{
    const Step& step = instruction.step();
    Json arguments = Json::array();
    auto operand = step.operands.begin();
    for (const auto& [name, argument] : step.operation->inputs)
        arguments.push_back(Json::array({name, argumentToJson(argument, step, operand)}));
    auto result = step.results.begin();
    return {{"kind", "call"},
            {"target", step.operation->target},
            {"arguments", std::move(arguments)},
            {"results", resultsToJson(step.operation->outputs, result)},
            {"writes", instruction.destinationName()},
            {"autocast", remedy.runInFp32 ? Json() : Json(step.autocast)},
            {"remedy",
             {{"saturate", nameOf(remedy.saturate)},
              {"unify", nameOf(remedy.unify)},
              {"widen", remedy.runInFp32},
              {"result", nameOf(remedy.result)}}}};
}

Json boundaryToJson(const Step& step)
{
    Json passages = Json::array();
    for (std::size_t i = 0; i < step.passages.size(); ++i)
        passages.push_back({step.operands[i], step.results[i], Json(step.passages[i].cast)});
    return {{"kind", step.kind == Step::Kind::Enter ? "enter" : "leave"}, {"passages", std::move(passages)}};
}

/// Throws if the model has a step that no program can hold, since it would give the recorded result on any input.
void refuseRecordedSteps(const Program& program)
{
    std::string obstacle;
    for (const Step& step : program.steps) {
        const Operation* operation = step.call == 0 ? nullptr : step.operation;
        if (operation && operation->recorded) {
            obstacle = fmt::format("it calls {} at {}", operation->target, step.source);
            break;
        }
        if (operation && operation->guard && operation->guard->isOnFloats() && obstacle.empty())
            obstacle = fmt::format("its Python reads a tensor's values at {}", step.source);
    }
    if (!obstacle.empty())
        throw badInput("A .pt2 program cannot hold this model, since {}. Export safetensors, a folder or Python, which "
                       "keep the model's own code.",
                       obstacle);
}

Json guardToJson(const Step& step)
{
    const Guard guard = step.operation->guard.value_or(Guard());
    Json json{{"kind", "guard"},
              {"value", step.operands.at(0)},
              {"message", fmt::format("These inputs take another branch than the exported one, at {}",
                                      std::filesystem::path(step.source).filename().string())}};
    if (auto none = step.operands.end(); guard.kind == Guard::Kind::Number)
        json["number"] = argumentToJson(guard.number, step, none);
    return json;
}

/// The loss function, which is no part of the model, is left out.
Json stepsToJson(const CompiledProgram& compiled, const ModuleTree& tree, const Decisions& decisions)
{
    Json steps = Json::array();
    for (std::size_t index = 0; index < compiled.program.steps.size(); ++index) {
        const Step& step = compiled.program.steps[index];
        const auto remedy = decisions.repairs.find(index);
        const bool guardsDevice = step.operatorName() == Operation::kGuard && step.operands.empty();
        if (step.call == 0 || guardsDevice || decisions.failedGuards.contains(index))
            continue;
        if (!step.operation)
            steps.push_back(boundaryToJson(step));
        else if (const auto& instruction = compiled.instructions[index])
            steps.push_back(
                callToJson(*instruction, remedy == decisions.repairs.end() ? RepairActions() : remedy->second));
        else
            steps.push_back(guardToJson(step));
        steps.back().update({{"module", tree.modules()[step.module].path}, {"source", step.source}});
        if (step.kind == Step::Kind::Leave && step.module == ModuleTree::kRoot && step.caller == ModuleTree::kRoot)
            break;
    }
    return steps;
}

} // namespace

void writeProgramFile(const std::filesystem::path& path, const Graph& graph, PlannedModel& model, std::size_t batch,
                      const Decisions& decisions)
{
    const CompiledProgram& compiled = model.programFor(batch);
    refuseRecordedSteps(compiled.program);
    Json json{{"steps", stepsToJson(compiled, *graph.tree, decisions)}, {"outputs", compiled.program.outputs}};
    for (const char* list : {"weights", "inputs", "slots"})
        json[list] = Json::array();

    // Tensors go as the bytes that they lie in, since a kernel's order of addition depends on their strides.
    std::vector<SafetensorsEntry> entries;
    // Each is made twice, here for its layout and later for its bytes, so that only one is held at a time.
    const auto addMade = [&](const std::function<at::Tensor()>& make) {
        const at::Tensor layout = dense(make().detach());
        const std::string key = std::to_string(entries.size());
        json["tensors"][key] = {dtypeName(dtypeOf(layout.scalar_type())), layout.sizes().vec(), layout.strides().vec()};
        entries.push_back({key, DType::UInt8, {static_cast<std::int64_t>(layout.nbytes())}, [make](const auto& write) {
                               const at::Tensor values = dense(make().detach()).cpu();
                               write({static_cast<const std::byte*>(values.const_data_ptr()), values.nbytes()});
                           }});
        return key;
    };
    const auto add = [&](const TensorData& data) { return addMade([&data] { return storedTensor(data); }); };
    const auto addWeight = [&](std::size_t index) {
        return addMade([&model, index] { return model.weights().fetch(index); });
    };

    const std::vector<StoredTensor>& weights = graph.tree->tensors();
    for (std::size_t index = 0; index < weights.size(); ++index) {
        const StoredTensor& weight = weights[index];
        json["weights"].push_back(
            {{"name", weight.name},
             {"tensor", weight.tiedTo ? json["weights"][*weight.tiedTo]["tensor"] : Json(addWeight(index))},
             {"is_buffer", weight.role == TensorRole::Buffer},
             {"persistent", weight.persistent},
             {"requires_grad", weight.requiresGrad}});
    }
    for (const BatchInput& input : graph.batches[batch].inputs)
        json["inputs"].push_back(add(input.data));
    for (std::size_t index = 0; index < compiled.program.slots.size(); ++index) {
        const Slot& slot = compiled.program.slots[index];
        if (slot.kind == Slot::Kind::Weight)
            json["slots"].push_back({index, "weight", weights[slot.index].name});
        else if (slot.kind == Slot::Kind::Constant)
            json["slots"].push_back({index, "constant", add(*slot.constant)});
        else if (slot.kind == Slot::Kind::Input && !graph.batches[batch].inputs[slot.index].name.empty())
            json["slots"].push_back({index, "input", slot.index});
    }
    writeSafetensors(path, std::move(entries),
                     {{"program", json.dump(-1, ' ', false, Json::error_handler_t::replace)}});
}

} // namespace halfwise
