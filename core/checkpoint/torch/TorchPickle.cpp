#include "core/checkpoint/torch/TorchPickle.h"

#include "core/base/Text.h"
#include "core/checkpoint/torch/PickleOps.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace halfwise {
namespace {

using Kind = PickleValue::Kind;
using Spelling = std::pair<std::string_view, DType>;

/// PyTorch's storage types. Where a dtype has several, the first is the one to write.
constexpr std::array<Spelling, 18> kStorageTypes{{{"HalfStorage", DType::Fp16},
                                                  {"BFloat16Storage", DType::Bf16},
                                                  {"FloatStorage", DType::Fp32},
                                                  {"DoubleStorage", DType::Fp64},
                                                  {"BoolStorage", DType::Bool},
                                                  {"CharStorage", DType::Int8},
                                                  {"ShortStorage", DType::Int16},
                                                  {"IntStorage", DType::Int32},
                                                  {"LongStorage", DType::Int64},
                                                  {"ByteStorage", DType::UInt8},
                                                  {"ComplexFloatStorage", DType::Complex64},
                                                  {"ComplexDoubleStorage", DType::Complex128},
                                                  {"UntypedStorage", DType::UInt8},
                                                  {"QInt8Storage", DType::Int8},
                                                  {"QUInt8Storage", DType::UInt8},
                                                  {"QInt32Storage", DType::Int32},
                                                  {"QUInt4x2Storage", DType::UInt8},
                                                  {"QUInt2x4Storage", DType::UInt8}}};

/// The dtypes that have no storage type, and that a further argument of the rebuilding call names.
constexpr std::array<Spelling, 10> kNamedDTypes{{{"uint16", DType::UInt16},
                                                 {"uint32", DType::UInt32},
                                                 {"uint64", DType::UInt64},
                                                 {"complex32", DType::Complex32},
                                                 {"float8_e4m3fn", DType::Fp8E4M3},
                                                 {"float8_e5m2", DType::Fp8E5M2},
                                                 {"float8_e4m3fnuz", DType::Fp8E4M3Fnuz},
                                                 {"float8_e5m2fnuz", DType::Fp8E5M2Fnuz},
                                                 {"float8_e8m0fnu", DType::Fp8E8M0},
                                                 {"float4_e2m1fn_x2", DType::Fp4}}};

std::optional<DType> dtypeIn(std::span<const Spelling> table, std::string_view name)
{
    const auto found = std::find_if(table.begin(), table.end(), [&](const Spelling& row) { return row.first == name; });
    return found == table.end() ? std::nullopt : std::optional(found->second);
}

std::string_view nameIn(std::span<const Spelling> table, DType dtype)
{
    const auto found =
        std::find_if(table.begin(), table.end(), [&](const Spelling& row) { return row.second == dtype; });
    return found == table.end() ? "" : found->first;
}

bool rebuildsTensor(const PickleValue& callee)
{
    return callee.module == "torch._utils" &&
           (callee.text.starts_with("_rebuild_tensor") || callee.text == "_rebuild_qtensor");
}

std::string storageReference(const std::string& type, const StorageId& id)
{
    return pickled::tuple(pickled::text("storage") + type + pickled::text(id.key) + pickled::text(id.device) +
                          pickled::integer(id.count)) +
           'Q';
}

} // namespace

std::optional<StorageId> StorageId::of(const PickleValue& value, std::string_view subject)
{
    if (value.kind != Kind::Reference || (*value.arguments)[0].text != "storage")
        return std::nullopt;
    const PickleValue& id = *value.arguments;
    const std::optional<DType> dtype = dtypeIn(kStorageTypes, id[1].text);
    if (!dtype)
        throw badInput("{} holds a storage of the type '{}', which Halfwise does not know. Update Halfwise.", subject,
                       id[1].text.substr(0, 60));
    return StorageId{id[2].text, *dtype, id[3].text, id[4].integer, id[5][1].integer, id.items.size() > 5};
}

std::string StorageId::pickled() const
{
    return storageReference(pickled::global("torch", nameIn(kStorageTypes, dtype)), *this);
}

TorchPickle::TorchPickle(std::unique_ptr<const Pickle> pickle, Storages storages, std::string subject)
    : m_pickle(std::move(pickle)), m_storages(std::move(storages)), m_subject(std::move(subject))
{
    std::size_t shapeBytes = 0;
    for (const PickleValue& value : m_pickle->values()) {
        if (value.kind != Kind::Call)
            continue;
        // A subclass, or a tensor with attributes: (function, type, arguments, state).
        const bool isWrapped = value.module == "torch._tensor" && value.text.starts_with("_rebuild_from_type");
        const PickleValue& callee = isWrapped ? (*value.arguments)[0] : value;
        const PickleValue& arguments = isWrapped ? (*value.arguments)[2] : *value.arguments;
        if (!rebuildsTensor(callee))
            continue;
        if (!m_callIndex.contains(&arguments)) {
            std::optional<TensorCall> call = readCall(callee.text, arguments);
            if (!call)
                continue;
            // Calls may share one long shape, of which each keeps a copy.
            checkTensorCount(m_calls.size(), shapeBytes += 2 * call->data.shape.size() * sizeof(std::int64_t),
                             m_subject);
            m_callIndex.emplace(&arguments, m_calls.size());
            m_calls.push_back(std::move(*call));
        }
        m_callIndex.emplace(&value, m_callIndex.at(&arguments));
    }
}

std::optional<TensorCall> TorchPickle::readCall(std::string_view function, const PickleValue& arguments)
{
    const std::optional<StorageId> id = StorageId::of(arguments[0], m_subject);
    const auto storage = id ? m_storages.find(id->key) : m_storages.end();
    std::int64_t offset = 0;
    if (storage == m_storages.end() || arguments.kind != Kind::Sequence || arguments.headEnd == 0 ||
        __builtin_add_overflow(id->viewOffset, arguments[1].integer, &offset))
        throw badInput("{} is damaged: a tensor has no storage. Download or save it again.", m_subject);

    const std::string_view storageType = (*arguments[0].arguments)[1].text;
    const bool namesDType = function == "_rebuild_tensor_v3";
    const std::optional<DType> dtype = namesDType ? dtypeIn(kNamedDTypes, arguments[6].text) : id->dtype;
    if (!dtype || storageType == "QUInt4x2Storage" || storageType == "QUInt2x4Storage") { // several values to a byte
        m_unknownDTypes.emplace((namesDType ? arguments[6].text : storageType).substr(0, 60));
        return std::nullopt;
    }
    // PyTorch counts fp4 values in pairs.
    const std::string subject = fmt::format("{}: a tensor in storage '{}'", m_subject, id->key.substr(0, 60));
    TensorData data = TensorData::within(storage->second, dtype == DType::Fp4 ? DType::UInt8 : *dtype,
                                         arguments[2].integers(), arguments[3].integers(), offset, subject);
    if (dtype == DType::Fp4) {
        std::vector<std::int64_t> shape = data.shape.empty() ? std::vector<std::int64_t>{1} : data.shape;
        shape.back() *= 2;
        data = TensorData::decoded([data](const ByteSink& consume) { data.read(consume); }, DType::Fp4, shape, subject);
        data.checksum = storage->second.checksum;
    }
    const bool isRetypable = isPlanDType(*dtype);
    return TensorCall{&arguments, *id, offset, std::move(data), function == "_rebuild_qtensor", isRetypable};
}

std::optional<std::size_t> TorchPickle::callOf(const PickleValue& value) const
{
    const auto found = value.kind == Kind::Call ? m_callIndex.find(&value) : m_callIndex.end();
    return found == m_callIndex.end() ? std::nullopt : std::optional(found->second);
}

TensorData TorchPickle::valuesOf(std::string_view key, DType dtype, std::int64_t offset,
                                 std::optional<std::int64_t> count) const
{
    const Storage& storage = m_storages.at(key);
    const auto all = static_cast<std::int64_t>(storage.size / byteWidth(dtype));
    return TensorData::within(storage, dtype, {count.value_or(all)}, {}, offset, m_subject);
}

PickleEdit TorchPickle::editFor(const TensorCall& call, const OutputStorage& storage, std::int64_t start) const
{
    const StorageId id{storage.key, storage.dtype, call.storage.device, storage.values.shape[0]};
    return {call.arguments->headBegin, call.arguments->headEnd, id.pickled() + pickled::integer(call.offset - start)};
}

void TorchPickle::split(std::vector<std::size_t> views, const std::vector<DType>& dtypes,
                        std::vector<PickleEdit>& edits, std::vector<OutputStorage>& storages) const
{
    const auto kindOf = [&](std::size_t view) { return std::pair(m_calls[view].data.dtype, dtypes[view]); };
    const auto startOf = [&](std::size_t view) { return m_calls[view].data.count() > 0 ? m_calls[view].offset : 0; };
    std::sort(views.begin(), views.end(),
              [&](auto a, auto b) { return std::pair(kindOf(a), startOf(a)) < std::pair(kindOf(b), startOf(b)); });
    for (auto first = views.begin(); first != views.end();) {
        const std::int64_t start = startOf(*first);
        std::int64_t end = start;
        auto last = first;
        for (; last != views.end() && kindOf(*last) == kindOf(*first) && (last == first || startOf(*last) < end);
             ++last)
            end = std::max(end, startOf(*last) + static_cast<std::int64_t>(m_calls[*last].data.extent()));

        const TensorCall& call = m_calls[*first];
        std::string key = fmt::format("{}_{}", call.storage.key, storages.size());
        while (m_storages.contains(key))
            key += '_';
        storages.push_back({key, valuesOf(call.storage.key, call.data.dtype, start, end - start), dtypes[*first]});
        for (; first != last; ++first) {
            const TensorCall& view = m_calls[*first];
            edits.push_back(editFor(view, storages.back(), view.data.count() > 0 ? start : view.offset));
        }
    }
}

std::string TorchPickle::retyped(const std::vector<DType>& dtypes, std::vector<OutputStorage>& storages) const
{
    struct Use {
        std::vector<std::size_t> views;
        DType dtype = DType::UInt8;
        bool isKept = false; ///< something refers to it that cannot be edited
    };
    std::map<std::string_view, Use> uses;
    std::unordered_set<const PickleValue*> editable;
    for (std::size_t index = 0; index < m_calls.size(); ++index) {
        Use& use = uses[m_calls[index].storage.key];
        use.isKept = use.isKept || !m_calls[index].isRetypable;
        if (m_calls[index].isRetypable) {
            use.views.push_back(index);
            editable.insert(&(*m_calls[index].arguments)[0]);
        }
    }
    std::vector<std::string_view> keys; // in the order of the pickle, which is the order of loading
    std::unordered_set<std::string_view> seen;
    for (const PickleValue& value : m_pickle->values()) {
        if (const std::optional<StorageId> id = StorageId::of(value, m_subject)) {
            Use& use = uses[id->key];
            use.isKept = use.isKept || !editable.contains(&value);
            if (seen.insert(id->key).second) {
                keys.push_back(id->key);
                use.dtype = id->dtype;
            }
        }
    }

    std::vector<PickleEdit> edits;
    for (const std::string_view key : keys) {
        Use& use = uses[key];
        const auto stays = [&](std::size_t view) { return dtypes[view] == m_calls[view].data.dtype; };
        const auto movesWithAll = [&](std::size_t view) {
            return m_calls[view].data.dtype == use.dtype && dtypes[view] == dtypes[use.views[0]];
        };
        if (use.isKept || std::all_of(use.views.begin(), use.views.end(), stays)) {
            storages.push_back({std::string(key), valuesOf(key, use.dtype, 0, {}), use.dtype});
            std::erase_if(use.views, stays);
        } else if (std::all_of(use.views.begin(), use.views.end(), movesWithAll)) {
            storages.push_back({std::string(key), valuesOf(key, use.dtype, 0, {}), dtypes[use.views[0]]});
            for (const std::size_t view : std::exchange(use.views, {}))
                edits.push_back(editFor(m_calls[view], storages.back(), 0));
        }
        split(use.views, dtypes, edits, storages);
    }
    updateReferences(edits);
    std::string result = m_pickle->edited(std::move(edits));
    if (!readsBack(result, dtypes, storages))
        throw m_pickle->cannotBeEdited();
    return result;
}

bool TorchPickle::readsBack(std::string_view result, const std::vector<DType>& dtypes,
                            const std::vector<OutputStorage>& storages) const
{
    Storages sizes;
    for (const OutputStorage& storage : storages) {
        sizes[storage.key].size = byteSize(storage.dtype, storage.values.count());
        sizes[storage.key].inflate = [](auto...) {}; // never read
    }
    try {
        const TorchPickle again(std::make_unique<const Pickle>(SharedBytes{asBytes(result)}, m_subject), sizes,
                                m_subject);
        const auto isAsChosen = [&](const TensorCall& before, const TensorCall& after) {
            return after.data.dtype == dtypes[static_cast<std::size_t>(&before - m_calls.data())] &&
                   after.data.shape == before.data.shape && after.data.strides == before.data.strides;
        };
        const auto hasItsStorage = [&](const PickleValue& value) {
            const std::optional<StorageId> id = StorageId::of(value, m_subject);
            return !id || sizes.contains(id->key);
        };
        return std::ranges::equal(m_calls, again.m_calls, isAsChosen) &&
               std::ranges::all_of(again.m_pickle->values(), hasItsStorage);
    } catch (const Error&) {
        return false;
    }
}

void TorchPickle::updateReferences(std::vector<PickleEdit>& edits) const
{
    std::unordered_set<std::size_t> edited;
    for (const PickleEdit& edit : edits)
        edited.insert(edit.begin);
    for (const TensorCall& call : m_calls) {
        if (call.storage.viewOffset != 0 && edited.insert(call.arguments->headBegin).second)
            edits.push_back({call.arguments->headBegin, call.arguments->headEnd,
                             call.storage.pickled() + pickled::integer(call.offset)});
    }
    for (const PickleValue& value : m_pickle->values()) {
        if (value.kind != Kind::Reference || edited.contains(value.headBegin))
            continue;
        const PickleValue& type = (*value.arguments)[1];
        const std::optional<StorageId> id = StorageId::of(value, m_subject);
        if (id && id->viewOffset != 0)
            throw badInput("{} holds a bare view of a storage, which PyTorch no longer has. Export it as safetensors.",
                           m_subject);
        if (id && id->isLegacy)
            edits.push_back(
                {value.headBegin, value.headEnd, storageReference(pickled::global(type.module, type.text), *id)});
        else if ((*value.arguments)[0].text == "module")
            edits.push_back({value.headBegin, value.headEnd, pickled::global(type.module, type.text)});
    }
}

void checkTensorCount(std::size_t count, std::size_t nameBytes, std::string_view subject)
{
    if (count >= kMaxPickledTensors || nameBytes > kMaxNameBytes)
        throw badInput("{} holds over {} tensors, or over {} of names and shapes, which is more than Halfwise opens. "
                       "Split it into several checkpoints.",
                       subject, formatCount(kMaxPickledTensors), formatBytes(kMaxNameBytes));
}

std::optional<DType> dtypeFromTorchName(std::string_view name)
{
    for (const DType dtype : kPlanDTypes) {
        if (name == torchName(dtype))
            return dtype;
    }
    const std::optional<DType> named = dtypeIn(kNamedDTypes, name);
    return named ? named : dtypeFromName(name); // the integers, bool and the complex ones
}

std::string pickledTensor(std::string_view key, DType dtype, std::vector<std::int64_t> shape, std::string_view name)
{
    const std::string_view typed = nameIn(kStorageTypes, dtype);
    const std::string_view named = nameIn(kNamedDTypes, dtype);
    const bool packs = dtype == DType::Fp4;
    if ((typed.empty() && named.empty()) || (packs && (shape.empty() || shape.back() % 2 != 0)))
        throw badInput("Tensor '{}' is {}, which PyTorch cannot hold. Export it as safetensors.", name,
                       dtypeName(dtype));
    if (packs)
        shape.back() /= 2;
    const TensorData layout = TensorData::decoded({}, packs ? DType::UInt8 : dtype, std::move(shape), name);

    StorageId id{key, dtype};
    id.count = static_cast<std::int64_t>(typed.empty() ? layout.byteCount() : layout.count());
    const std::string arguments =
        (typed.empty() ? storageReference(pickled::global("torch.storage", "UntypedStorage"), id) : id.pickled()) +
        pickled::integer(0) + pickled::integers(layout.shape) + pickled::integers(layout.strides) + '\x89' +
        pickled::call(pickled::global("collections", "OrderedDict"), "");
    return typed.empty() ? pickled::call(pickled::global("torch._utils", "_rebuild_tensor_v3"),
                                         arguments + pickled::global("torch", named))
                         : pickled::call(pickled::global("torch._utils", "_rebuild_tensor_v2"), arguments);
}

} // namespace halfwise
