#include "core/graph/Program.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/graph/BoundaryCasts.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr int kMaxDetours = 500;

/// The crossing of `crossings` that carries the same argument or result as `like`.
const Crossing* atPositionOf(const Crossing& like, const std::vector<Crossing>& crossings)
{
    const auto found = std::find_if(crossings.begin(), crossings.end(), [&](const Crossing& crossing) {
        return std::find_first_of(crossing.positions.begin(), crossing.positions.end(), like.positions.begin(),
                                  like.positions.end()) != crossing.positions.end();
    });
    return found == crossings.end() ? nullptr : &*found;
}

class Linker
{
public:
    Linker(const Graph& graph, std::size_t batch, const Plan& plan, bool cudaRules)
        : m_graph(graph), m_batch(graph.batches[batch]), m_form(graph.forms[m_batch.form]),
          m_variants(graph.variantsFor(batch, plan, cudaRules)), m_cudaRules(cudaRules),
          m_resolution(resolve(plan, *graph.tree)), m_stored(resolve({}, *graph.tree))
    {
    }

    Program link()
    {
        const Place outside = *find(traceFor(ModuleTree::kRoot), 0);
        m_chosen[0] = outside;
        emitItems(outside);
        const Trace& trace = m_graph.traces[outside.trace];
        for (const ValueId output : trace.outputs)
            m_program.outputs.push_back(slotOf(outside.trace, output));
        m_program.outputNames = trace.outputNames;
        if (trace.loss)
            m_program.loss = slotOf(outside.trace, *trace.loss);
        planReleases();
        return std::move(m_program);
    }

private:
    /// One module call in one trace.
    struct Place {
        std::size_t trace;
        const Call* call;
    };

    std::optional<Place> find(std::size_t trace, std::size_t key) const
    {
        const auto [calls, isNew] = m_calls.try_emplace(trace);
        for (std::size_t index = 0; isNew && index < m_graph.traces[trace].calls.size(); ++index)
            calls->second[m_graph.traces[trace].calls[index].key] = &m_graph.traces[trace].calls[index];
        const auto found = calls->second.find(key);
        return found == calls->second.end() ? std::nullopt : std::optional(Place{trace, found->second});
    }

    /// Returns the replacement for the dtypes that a call names, if its module has no trace in its own dtype.
    std::optional<std::pair<DType, DType>> retypeIn(Place place) const
    {
        const std::pair change{m_stored.dtypeOf(place.call->module), m_resolution.dtypeOf(place.call->module)};
        const bool isNeeded = !m_variants.wholePlan && place.trace == m_form.stored && place.call->key != 0 &&
                              change.first != change.second;
        return isNeeded ? std::optional(change) : std::nullopt;
    }

    /// Returns true if the operation guards the dtype of a weight, and the plan gives that weight the expected dtype.
    bool isMetDTypeGuard(const Operation& operation, Place place) const
    {
        if (!operation.guard || operation.guard->kind != Guard::Kind::DType)
            return false;
        const Step retyped{.retype = retypeIn(place)};
        const std::size_t weight = m_graph.traces[place.trace].values[operation.operands[0]].index;
        return m_resolution.tensors[weight] == retyped.literal(operation.guard->dtype);
    }

    bool meetsDTypeGuards(Place place) const
    {
        return std::ranges::all_of(place.call->items, [&](Call::Item item) {
            const Operation* operation = item.isCall ? nullptr : &m_graph.traces[place.trace].operations[item.index];
            return !operation || !operation->guard || operation->guard->kind != Guard::Kind::DType ||
                   isMetDTypeGuard(*operation, place);
        });
    }

    /// Returns the trace of a call in its module's dtype, and in those of the weights whose dtypes its code reads.
    Place placeFor(Place asCalled) const
    {
        const Call& call = *asCalled.call;
        const Place usual = find(traceFor(call.module), call.key).value_or(asCalled);
        if (m_form.mixed.empty() || m_variants.wholePlan || meetsDTypeGuards(usual))
            return usual;
        for (const std::size_t trace : m_form.mixed) {
            const std::optional<Place> place = find(trace, call.key);
            if (place && place->call->dtype == m_resolution.dtypeOf(call.module) && meetsDTypeGuards(*place))
                return *place;
        }
        return usual;
    }

    std::size_t traceFor(std::size_t module) const
    {
        if (m_variants.wholePlan)
            return *m_variants.wholePlan;
        const DType dtype = m_resolution.dtypeOf(module);
        const std::size_t plain =
            m_resolution.reached[module] ? m_form.byDType[dtype].value_or(m_form.stored) : m_form.stored;
        const bool asStored = plain == m_form.stored && m_resolution.dtypeOf(module) == m_stored.dtypeOf(module);
        return asStored && m_resolution.autocastOf(module) ? m_variants.autocast.value_or(plain) : plain;
    }

    void emitItems(Place place)
    {
        const Trace& trace = m_graph.traces[place.trace];
        const std::vector<std::optional<DType>> autocasts = autocastsIn(place);
        auto autocast = autocasts.begin();
        for (const Call::Item item : place.call->items) {
            if (item.isCall)
                emitCall({place.trace, &trace.calls[item.index]}, *place.call);
            else
                emitOperation(place, trace.operations[item.index], *autocast++);
        }
    }

    /// Returns the autocast block that applies to an operation. A block that names the traced device may have taken it
    /// from a tensor, so it follows the run's device.
    AutocastBlocks::Block blockAround(const Operation& operation, std::size_t trace) const
    {
        const AutocastBlocks& blocks = operation.autocast;
        const AutocastBlocks::Block& named = m_cudaRules ? blocks.cuda : blocks.cpu;
        return named ? named : m_graph.traces[trace].onCuda ? blocks.cuda : blocks.cpu;
    }

    /// Returns the autocast dtype of each of the call's operations. Code may enter its own blocks only under autocast,
    /// so the autocast trace is consulted too.
    std::vector<std::optional<DType>> autocastsIn(Place place) const
    {
        const std::vector<const Operation*> operations = operationsOf(place);
        const std::optional<DType> planned =
            place.call->key == 0 ? std::nullopt : m_resolution.autocastOf(place.call->module);
        const auto twin = planned && m_variants.autocast && !m_variants.wholePlan
                              ? find(*m_variants.autocast, place.call->key)
                              : std::nullopt;
        const std::vector<const Operation*> theirs = twin ? operationsOf(*twin) : std::vector<const Operation*>();
        const Counterparts aligned = alignOperations(operations, theirs, Likeness::Operator);

        std::vector<std::optional<DType>> autocasts;
        for (std::size_t i = 0; i < operations.size(); ++i) {
            AutocastBlocks::Block block = blockAround(*operations[i], place.trace);
            if (!block && aligned[i])
                block = blockAround(*theirs[*aligned[i]], twin->trace);
            autocasts.push_back(block.value_or(planned));
        }
        return autocasts;
    }

    void emitOperation(Place place, const Operation& operation, std::optional<DType> autocast)
    {
        // What Python made of floating-point values in the very pass that is replayed holds by definition.
        if (isMetDTypeGuard(operation, place) ||
            (m_variants.isLiteral && operation.guard && operation.guard->isOnFloats()))
            return;
        Step step{Step::Kind::Operation, place.call->module, place.call->key};
        step.operation = &operation;
        step.source = operation.source;
        step.autocast = autocast;
        step.retype = retypeIn(place);
        for (const ValueId operand : operation.operands)
            step.operands.push_back(slotOf(place.trace, operand));
        for (const ValueId result : operation.results)
            step.results.push_back(m_bound[{place.trace, result}] = addSlot({}));
        m_program.steps.push_back(std::move(step));
    }

    /// The caller's trace says what is passed and what becomes of the result; the callee's says what lies between.
    void emitCall(Place asCalled, const Call& caller)
    {
        const std::size_t module = asCalled.call->module;
        const Place own = placeFor(asCalled);
        m_chosen[own.call->key] = own;

        const bool isRoot = caller.key == 0;
        const BoundaryCasts casts = castsAround(m_resolution, module, caller.module, isRoot);

        Step enter = boundary(Step::Kind::Enter, asCalled, own, &Call::arguments, casts.arguments);
        for (std::size_t i = 0; isRoot && i < enter.operands.size(); ++i) {
            const Slot& slot = m_program.slots[enter.operands[i]];
            const auto named = slot.kind == Slot::Kind::Input
                                   ? m_resolution.inputs.find(m_batch.inputs[slot.index].name)
                                   : m_resolution.inputs.end();
            if (named != m_resolution.inputs.end())
                enter.passages[i].cast = named->second;
        }
        enter.caller = caller.module;
        const std::size_t entry = m_program.steps.size();
        m_program.steps.push_back(std::move(enter));
        emitItems(own);
        m_program.steps.push_back(boundary(Step::Kind::Leave, own, asCalled, &Call::results, casts.results));
        m_program.steps.back().caller = caller.module;
        const std::optional<LowBitFormat> format = m_resolution.precisionOf(*m_graph.tree, module).format();
        if (const std::vector<std::size_t>& inputs = m_program.steps[entry].results;
            format && format->roundsInputs && !inputs.empty())
            m_program.steps[entry + 1].quantisedInput = {inputs[0], format->ofInputs()};
    }

    Step boundary(Step::Kind kind, Place sender, Place receiver, std::vector<Crossing> Call::*side,
                  std::optional<DType> cast)
    {
        Step step{kind, sender.call->module, sender.call->key};
        for (const Crossing& received : receiver.call->*side) {
            const Crossing* sent = atPositionOf(received, sender.call->*side);
            const std::size_t from = sent ? slotOf(sender.trace, sent->from) : slotOf(receiver.trace, received.from);
            const auto place = static_cast<std::size_t>(std::find(step.operands.begin(), step.operands.end(), from) -
                                                        step.operands.begin());
            if (place == step.operands.size()) { // a tensor that is passed twice is cast once
                step.operands.push_back(from);
                step.results.push_back(addSlot({}));
                step.passages.push_back({received.positions.empty() ? 0 : received.positions[0], cast});
            }
            m_bound[{receiver.trace, received.to}] = step.results[place];
            step.source = received.source;
        }
        return step;
    }

    std::size_t addSlot(Slot slot)
    {
        m_program.slots.push_back(slot);
        return m_program.slots.size() - 1;
    }

    std::size_t sharedSlot(Slot slot)
    {
        const auto [known, isNew] = m_shared.try_emplace({slot.kind, slot.index, slot.constant});
        if (isNew)
            known->second = addSlot(slot);
        return known->second;
    }

    /// Returns the slot of a traced value. Most values are bound by the step that made them. One that bypassed a
    /// module's arguments, as through an attribute, may come from a call that runs from another trace, and is looked up
    /// there.
    std::size_t slotOf(std::size_t traceIndex, ValueId id)
    {
        for (int detours = 0; detours < kMaxDetours; ++detours) {
            if (const auto bound = m_bound.find({traceIndex, id}); bound != m_bound.end())
                return bound->second;
            const Trace& trace = m_graph.traces[traceIndex];
            const Value& value = trace.values[id];
            switch (value.origin) {
            case Value::Origin::Weight: return sharedSlot({Slot::Kind::Weight, value.index, nullptr});
            case Value::Origin::Input: return sharedSlot({Slot::Kind::Input, value.index, nullptr});
            case Value::Origin::Constant:
                return sharedSlot(
                    {Slot::Kind::Constant, 0, &trace.constants[value.index], trace.constantsOnCpu[value.index]});
            case Value::Origin::Operation: std::tie(traceIndex, id) = detourAtOperation(traceIndex, id); break;
            default: std::tie(traceIndex, id) = detourAtCrossing(traceIndex, id);
            }
        }
        throw badInput("The capture's traces do not fit together. Capture the model again.");
    }

    std::pair<std::size_t, ValueId> detourAtCrossing(std::size_t traceIndex, ValueId id) const
    {
        const Trace& trace = m_graph.traces[traceIndex];
        const Value& value = trace.values[id];
        const Call& call = trace.calls[value.call];
        const bool entering = value.origin == Value::Origin::Argument;
        const auto side = entering ? &Call::arguments : &Call::results;
        const Crossing& crossing = (call.*side)[value.index];

        const auto receiver = m_chosen.find(entering ? call.key : trace.calls[call.parent].key);
        if (receiver != m_chosen.end() && receiver->second.trace != traceIndex) {
            const auto there = find(receiver->second.trace, call.key);
            if (const Crossing* twin = there ? atPositionOf(crossing, there->call->*side) : nullptr)
                return {there->trace, twin->to};
        }
        return {traceIndex, crossing.from};
    }

    /// An operation that the other trace lacks is a cast or a clamp, whose operand takes its place.
    std::pair<std::size_t, ValueId> detourAtOperation(std::size_t traceIndex, ValueId id) const
    {
        const Trace& trace = m_graph.traces[traceIndex];
        const Operation& operation = trace.operations[trace.values[id].index];
        const Call& call = trace.calls[trace.values[id].call];

        if (const auto chosen = m_chosen.find(call.key);
            chosen != m_chosen.end() && chosen->second.trace != traceIndex) {
            const auto here = operationsOf({traceIndex, &call});
            const auto there = operationsOf(chosen->second);
            const auto indexIn = [](const auto& list, auto item) {
                return static_cast<std::size_t>(std::find(list.begin(), list.end(), item) - list.begin());
            };
            const auto twin = alignOperations(here, there)[indexIn(here, &operation)];
            if (const std::size_t result = indexIn(operation.results, id);
                twin && result < there[*twin]->results.size())
                return {chosen->second.trace, there[*twin]->results[result]};
        }
        if (operation.operands.empty())
            throw badInput(
                "Under this plan, '{}' does not make the value that another module takes from it at {}. Give "
                "both the same dtype.",
                moduleLabel(m_graph.tree->modules()[call.module].path), operation.source);
        return {traceIndex, operation.operands[0]};
    }

    std::vector<const Operation*> operationsOf(Place place) const
    {
        std::vector<const Operation*> operations;
        for (const Call::Item item : place.call->items) {
            if (!item.isCall)
                operations.push_back(&m_graph.traces[place.trace].operations[item.index]);
        }
        return operations;
    }

    void planReleases()
    {
        std::vector<bool> needed(m_program.slots.size());
        for (const std::size_t output : m_program.outputs)
            needed[output] = true;
        if (m_program.loss)
            needed[*m_program.loss] = true;
        for (auto step = m_program.steps.rbegin(); step != m_program.steps.rend(); ++step) {
            for (const auto* slots : {&step->results, &step->operands}) {
                for (const std::size_t slot : *slots) {
                    if (!needed[slot])
                        step->releases.push_back(slot);
                    needed[slot] = true;
                }
            }
        }
    }

    const Graph& m_graph;
    const Batch& m_batch;
    const Form& m_form;
    const VariantChoice m_variants;
    const bool m_cudaRules;
    const Resolution m_resolution;
    const Resolution m_stored;
    Program m_program;
    mutable std::map<std::size_t, std::map<std::size_t, const Call*>> m_calls; ///< by trace and key, filled on demand
    std::map<std::size_t, Place> m_chosen;                                     ///< by key: where each call runs from
    std::map<std::pair<std::size_t, ValueId>, std::size_t> m_bound;
    std::map<std::tuple<Slot::Kind, std::size_t, const TensorData*>, std::size_t> m_shared;
};

/// The steps of one kind in one call.
struct StepGroup {
    std::vector<std::size_t> indices;
    std::vector<const Operation*> operations;
};

std::map<std::pair<std::size_t, Step::Kind>, StepGroup> groupSteps(const Program& program)
{
    std::map<std::pair<std::size_t, Step::Kind>, StepGroup> groups;
    for (std::size_t index = 0; index < program.steps.size(); ++index) {
        const Step& step = program.steps[index];
        StepGroup& group = groups[{step.call, step.kind}];
        group.indices.push_back(index);
        group.operations.push_back(step.operation);
    }
    return groups;
}

} // namespace

Program Program::link(const Graph& graph, std::size_t batch, const Plan& plan, bool cudaRules)
{
    return Linker(graph, batch, plan, cudaRules).link();
}

Counterparts Program::counterpartsIn(const Program& other) const
{
    Counterparts counterparts(steps.size());
    const auto theirs = groupSteps(other);
    for (const auto& [key, group] : groupSteps(*this)) {
        const auto twin = theirs.find(key);
        if (twin == theirs.end())
            continue;
        const Counterparts aligned = key.second == Step::Kind::Operation
                                         ? alignOperations(group.operations, twin->second.operations)
                                         : Counterparts{0};
        for (std::size_t i = 0; i < aligned.size(); ++i) {
            if (const auto position = aligned[i])
                counterparts[group.indices[i]] = twin->second.indices[*position];
        }
    }
    return counterparts;
}

} // namespace halfwise
