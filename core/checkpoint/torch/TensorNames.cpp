#include "core/checkpoint/torch/TensorNames.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"

#include <algorithm>
#include <tuple>

namespace halfwise {
namespace {

using Kind = PickleValue::Kind;

/// Keys can be whole sentences, as in a cache of embeddings.
constexpr std::size_t kLongestKey = 1000;
constexpr std::size_t kMostOtherContent = 1000;
constexpr std::size_t kMostSteps = 120'000'000;

bool isText(const PickleValue& value, std::string_view text)
{
    return value.kind == Kind::Text && value.text == text;
}

std::string keyName(const PickleValue& key, std::size_t position)
{
    if (key.kind == Kind::Text)
        return std::string(key.text.substr(0, kLongestKey));
    return std::to_string(key.kind == Kind::Integer ? key.integer : static_cast<std::int64_t>(position));
}

/// Returns a mapping's keys and values in turn. Python 2 pickles an OrderedDict as a call with a list of pairs.
PickleValue::Values entriesOf(const PickleValue& mapping)
{
    PickleValue::Values entries = mapping.entries;
    if (mapping.kind == Kind::Call && mapping.text == "OrderedDict") {
        for (const PickleValue* pair : (*mapping.arguments)[0].items)
            entries.insert(entries.end(), {&(*pair)[0], &(*pair)[1]});
    }
    return entries;
}

/// A conjugate or a negative view is stored with the other sign, and a flag.
TensorData withSignsResolved(const TensorCall& call)
{
    const PickleValue& flags = *call.arguments->items.back();
    const bool negates = flags.find("neg").integer != 0;
    const bool isComplex = familyOf(call.data.dtype) == DTypeFamily::Complex;
    const bool conjugates = isComplex && flags.find("conj").integer != 0;
    if (!(negates || conjugates) || !(isComplex || isPlanDType(call.data.dtype)))
        return call.data;
    return call.data.edited([=, width = byteWidth(call.data.dtype) / (isComplex ? 2 : 1)](std::span<std::byte> piece) {
        for (std::size_t part = 0; part < piece.size() / width; ++part) {
            if (negates != (conjugates && part % 2 == 1))
                piece[(part + 1) * width - 1] ^= std::byte{0x80};
        }
    });
}

/// What a TorchScript class declares in its first lines: __parameters__ = ["weight", "bias", ]
struct ScriptClass {
    std::string parameters;
    std::optional<std::string> buffers; ///< not declared before PyTorch 1.6

    static std::optional<ScriptClass> in(std::string_view source, std::string_view name)
    {
        const std::size_t start = source.find(fmt::format("class {}(Module):", name));
        if (start == std::string_view::npos)
            return std::nullopt;
        const std::string_view body = source.substr(start, source.find("\nclass ", start) - start);
        const auto line = [&](std::string_view head) -> std::optional<std::string> {
            const std::size_t at = body.find(head);
            return at == std::string_view::npos ? std::nullopt
                                                : std::optional(std::string(body.substr(at, body.find('\n', at) - at)));
        };
        return ScriptClass{line("__parameters__ = [").value_or(""), line("__buffers__ = [")};
    }

    TensorRole roleOf(std::string_view name) const
    {
        const std::string quoted = fmt::format("\"{}\"", name);
        if (parameters.find(quoted) != std::string::npos)
            return TensorRole::Parameter;
        return !buffers || buffers->find(quoted) != std::string::npos ? TensorRole::Buffer : TensorRole::Unknown;
    }
};

class Walker
{
public:
    Walker(const TorchPickle& pickle, std::string prefix, const ScriptSources& sources, Checkpoint& checkpoint)
        : m_pickle(pickle), m_sources(sources), m_checkpoint(checkpoint), m_first(checkpoint.tensors.size()),
          m_path(std::move(prefix))
    {
    }

    std::vector<std::optional<std::size_t>> run()
    {
        visit(m_pickle.root(), {});
        findTies();
        return std::move(m_calls);
    }

private:
    /// What the containers around a tensor say about it.
    struct Context {
        TensorRole role = TensorRole::Unknown;
        bool persistent = true;
        bool isFixed = false;
        bool requiresGrad = false;
        int depth = 0;
    };

    /// The tensors that a container added. They are copied if it occurs under a second name, and skipped if it contains
    /// itself.
    struct Visit {
        std::size_t pathLength;
        std::size_t firstTensor, endTensor;
        std::size_t firstModule, endModule;
    };

    /// This recurs up to kMaxNesting times, so the parts with large locals are kept out of its stack frame.
    void visit(const PickleValue& value, Context context)
    {
        spend(1);
        if (!value.isContainer() ||
            (value.kind != Kind::Call && value.items.empty() && value.entries.empty() && !value.state))
            return;
        if (++context.depth > kMaxNesting)
            throw badInput("{} is nested more than {} levels deep, which is more than Halfwise reads. Save the weights "
                           "alone.",
                           m_pickle.subject(), kMaxNesting);
        if (value.kind == Kind::Call && visitAsTensor(value, context))
            return;
        const std::size_t tensors = m_checkpoint.tensors.size();
        const std::size_t modules = m_checkpoint.modules.size();
        if (const auto [known, isNew] =
                m_visits.try_emplace(&value, Visit{m_path.size(), tensors, tensors, modules, modules});
            !isNew) {
            repeat(known->second);
            return;
        }
        if (!visitAsModule(value, context) && !visitAsScriptModule(value, context))
            visitParts(value, context);
        m_visits[&value].endTensor = m_checkpoint.tensors.size();
        m_visits[&value].endModule = m_checkpoint.modules.size();
    }

    void visitChild(std::string_view name, const PickleValue& value, Context context, bool notesOthers = true)
    {
        const std::size_t length = m_path.size();
        const std::size_t tensors = m_checkpoint.tensors.size();
        const std::size_t others = m_checkpoint.otherContent.size();
        m_path.append(m_path.empty() ? "" : ".").append(name);
        visit(value, context);
        if (m_checkpoint.tensors.size() == tensors) {
            m_checkpoint.otherContent.resize(others);
            if (notesOthers && others < kMostOtherContent)
                m_checkpoint.otherContent.push_back(m_path.substr(0, kLongestKey));
        }
        m_path.resize(length);
    }

    void visitEntries(const PickleValue& mapping, Context context, bool notesOthers = true)
    {
        const PickleValue::Values entries = entriesOf(mapping);
        for (std::size_t index = 0; index < entries.size(); index += 2) {
            visitChild(keyName(*entries[index], index / 2), *entries[index + 1], context, notesOthers);
        }
    }

    void visitItems(const PickleValue& sequence, Context context)
    {
        for (std::size_t index = 0; index < sequence.items.size(); ++index)
            visitChild(std::to_string(index), sequence[index], context);
    }

    void visitParts(const PickleValue& value, Context context)
    {
        if (value.kind == Kind::Call && value.module == "torch._tensor") { // (function, type, arguments, state)
            context.isFixed = true; // a subclass repeats its dtype where Halfwise would not change it
            if ((*value.arguments)[1].text == "DTensor" && !std::exchange(m_hasShards, true))
                m_checkpoint.notes.emplace_back(
                    "It holds DTensors, of which it has one rank's share. To convert the model, save it with "
                    "get_model_state_dict(model, options=StateDictOptions(full_state_dict=True)).");
            visit((*value.arguments)[2], context);
            visitState((*value.arguments)[3], context);
        } else if (value.kind == Kind::Call && value.text != "OrderedDict") {
            const PickleValue& arguments = *value.arguments;
            // So does a device's own tensor.
            context.isFixed =
                context.isFixed || (value.module.starts_with("torch.") && value.text.starts_with("_rebuild") &&
                                    value.text != "_rebuild_sparse_tensor");
            spend(arguments.items.size());
            const auto isContainer = [](const PickleValue* argument) { return argument->isContainer(); };
            const auto first = std::find_if(arguments.items.begin(), arguments.items.end(), isContainer);
            const bool wrapsOne =
                std::count_if(first, arguments.items.end(), isContainer) == 1 && (*first)->kind != Kind::Call;
            visit(wrapsOne ? **first : arguments, context);
        }
        visitItems(value, context);
        visitEntries(value, context);
        if (value.state && value.text != "OrderedDict") // a state dict's only attribute holds its modules' versions
            visitState(*value.state, context);
    }

    void visitState(const PickleValue& state, Context context)
    {
        if (state.items.size() == 2 && state[1].kind == Kind::Dictionary) { // __dict__ and __slots__
            visit(state[0], context);
            visit(state[1], context);
        } else {
            visit(state, context);
        }
    }

    [[gnu::noinline]] bool visitAsTensor(const PickleValue& value, Context context)
    {
        const PickleValue& arguments = *value.arguments;
        if (value.module.starts_with("torch.") &&
            (value.text.starts_with("_rebuild_parameter") || value.text == "Parameter")) {
            context.role = context.role == TensorRole::Unknown ? TensorRole::Parameter : context.role;
            context.requiresGrad = arguments[1].integer != 0;
            visit(arguments[0], context);
            return true;
        }
        const std::optional<std::size_t> index = m_pickle.callOf(value);
        if (!index)
            return false;
        const TensorCall& call = m_pickle.calls()[*index];
        context.isFixed = context.isFixed || call.isQuantised;
        add(m_path, withSignsResolved(call), context, index);
        if (call.isQuantised) { // (scheme, scale, zero point), as numbers or with one for each channel
            visitQuantiser(".q_scale", (*call.arguments)[4][1], context);
            visitQuantiser(".q_zero_point", (*call.arguments)[4][2], context);
        }
        return true;
    }

    void visitQuantiser(const std::string& suffix, const PickleValue& value, Context context)
    {
        if (const std::optional<std::size_t> index = m_pickle.callOf(value)) {
            add(m_path + suffix, m_pickle.calls()[*index].data, context, index);
            return;
        }
        const auto bits = std::make_shared<const std::int64_t>(value.integer);
        const SharedBytes storage{std::as_bytes(std::span(bits.get(), 1)), bits};
        add(m_path + suffix,
            TensorData::within(storage, value.kind == Kind::Real ? DType::Fp64 : DType::Int64, {}, {}, 0, ""), context,
            std::nullopt);
    }

    /// As `Module.to` does, this passes over tensors that are neither parameters nor buffers.
    [[gnu::noinline]] bool visitAsModule(const PickleValue& value, Context context)
    {
        if (value.kind != Kind::Call || !value.state)
            return false;
        const PickleValue& state = *value.state;
        spend(state.entries.size());
        if (!state.find("_modules").isContainer() || !state.find("_parameters").isContainer())
            return false;
        addModule(value);
        context.role = TensorRole::Parameter;
        visitEntries(state.find("_parameters"), context, false);

        const PickleValue& set = state.find("_non_persistent_buffers_set");
        const PickleValue::Values& hidden = (set.kind == Kind::Call ? (*set.arguments)[0] : set).items;
        const PickleValue::Values buffers = entriesOf(state.find("_buffers"));
        for (std::size_t index = 0; index < buffers.size(); index += 2) {
            spend(hidden.size());
            Context own = context;
            own.role = TensorRole::Buffer;
            own.persistent = std::none_of(hidden.begin(), hidden.end(),
                                          [&](const PickleValue* name) { return isText(*name, buffers[index]->text); });
            visitChild(keyName(*buffers[index], index / 2), *buffers[index + 1], own, false);
        }
        visitEntries(state.find("_modules"), context, false);
        return true;
    }

    [[gnu::noinline]] bool visitAsScriptModule(const PickleValue& value, Context context)
    {
        if (!m_sources || value.kind != Kind::Call || !value.module.starts_with("__torch__") || !value.state)
            return false;
        const auto [known, isNew] = m_classes.try_emplace({value.module, value.text});
        if (isNew)
            known->second = ScriptClass::in(m_sources(value.module), value.text);
        if (!known->second || value.state->kind != Kind::Dictionary) {
            context.isFixed = true; // packed weights, which the class unpacks itself
            visitParts(value, context);
            return true;
        }
        addModule(value);
        const PickleValue::Values& entries = value.state->entries;
        for (std::size_t index = 0; index < entries.size(); index += 2) {
            spend(1);
            const PickleValue& child = *entries[index + 1];
            context.role = m_pickle.callOf(child) ? known->second->roleOf(entries[index]->text) : TensorRole::Unknown;
            if (context.role != TensorRole::Unknown || child.module.starts_with("__torch__"))
                visitChild(keyName(*entries[index], index / 2), child, context, false);
        }
        return true;
    }

    [[gnu::noinline]] void repeat(Visit visit)
    {
        const auto renamed = [&](const std::string& name) {
            return m_path + name.substr(std::min(visit.pathLength, name.size()));
        };
        for (std::size_t index = visit.firstTensor; index < visit.endTensor; ++index) {
            StoredTensor copy = m_checkpoint.tensors[index];
            copy.name = renamed(copy.name);
            add(std::move(copy), m_calls[index - m_first]);
        }
        for (std::size_t index = visit.firstModule; index < visit.endModule; ++index) {
            const StoredModule& first = m_checkpoint.modules[index];
            addModule({renamed(first.path), first.type, first.sameAs.value_or(first.path)});
        }
    }

    void add(std::string name, TensorData data, const Context& context, std::optional<std::size_t> call)
    {
        add({name.empty() ? "tensor" : std::move(name),
             std::move(data),
             context.role,
             context.persistent,
             context.requiresGrad,
             {},
             context.isFixed},
            call);
    }

    void add(StoredTensor tensor, std::optional<std::size_t> call)
    {
        checkLimits(tensor.name.size() + 2 * tensor.data.shape.size() * sizeof(std::int64_t));
        m_checkpoint.tensors.push_back(std::move(tensor));
        m_calls.push_back(call);
    }

    void addModule(const PickleValue& value)
    {
        addModule({validUtf8(m_path), validUtf8(std::string(lastPart(value.text).substr(0, kLongestKey))), {}});
    }

    void addModule(StoredModule module)
    {
        checkLimits(module.path.size() + module.type.size());
        m_checkpoint.modules.push_back(std::move(module));
    }

    void checkLimits(std::size_t nameBytes)
    {
        checkTensorCount(std::max(m_checkpoint.tensors.size(), m_checkpoint.modules.size()), m_nameBytes += nameBytes,
                         m_pickle.subject());
    }

    void spend(std::size_t steps)
    {
        if ((m_steps += steps) > kMostSteps)
            throw badInput("{} shares its values too often for Halfwise to list them. Save the weights alone.",
                           m_pickle.subject());
    }

    /// A state dict records a tie as two equal views of one storage.
    void findTies()
    {
        const auto viewOf = [&](std::size_t index) {
            const TensorCall& call = m_pickle.calls()[*m_calls[index]];
            const bool isEdited = static_cast<bool>(m_checkpoint.tensors[m_first + index].data.decode) &&
                                  call.arguments->items.back()->kind == Kind::Dictionary;
            // Empty tensors share nothing, unless they are one object.
            const std::size_t object = call.data.count() == 0 || isEdited ? *m_calls[index] + 1 : 0;
            return std::tuple(call.storage.key, call.offset, call.data.dtype, call.data.shape, call.data.strides,
                              object);
        };
        std::map<decltype(viewOf(0)), std::size_t> firsts;
        for (std::size_t index = 0; index < m_calls.size(); ++index) {
            const std::size_t first = m_calls[index] ? firsts.emplace(viewOf(index), index).first->second : index;
            if (first != index)
                m_checkpoint.tensors[m_first + index].tiedTo = m_first + first;
        }
    }

    const TorchPickle& m_pickle;
    const ScriptSources& m_sources;
    Checkpoint& m_checkpoint;
    std::size_t m_first; ///< the first tensor that this walk adds
    std::string m_path;
    std::vector<std::optional<std::size_t>> m_calls;
    std::unordered_map<const PickleValue*, Visit> m_visits;
    std::map<std::pair<std::string_view, std::string_view>, std::optional<ScriptClass>> m_classes;
    std::size_t m_nameBytes = 0;
    std::size_t m_steps = 0;
    bool m_hasShards = false;
};

} // namespace

std::vector<std::optional<std::size_t>> nameTensors(const TorchPickle& pickle, const std::string& prefix,
                                                    const ScriptSources& sources, Checkpoint& checkpoint)
{
    return Walker(pickle, prefix, sources, checkpoint).run();
}

} // namespace halfwise
