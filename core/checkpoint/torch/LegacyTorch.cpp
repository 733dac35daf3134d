#include "core/checkpoint/torch/TorchSave.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/torch/SavedObject.h"

namespace halfwise {
namespace {

// Five pickles follow each other: a magic number, a version, facts about the machine, the object, and the keys of the
// storages. Then comes each storage, after the number of its values.

constexpr std::string_view kMagicNumber = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::int64_t kVersion = 1001;
constexpr std::size_t kCountBytes = 8;

/// `rest` starts at the first storage.
TorchPickle::Storages readStorages(const Pickle& object, const PickleValue& keys, const SharedBytes& content,
                                   Bytes rest, const std::string& subject)
{
    std::map<std::string_view, DType> dtypes;
    for (const PickleValue& value : object.values()) {
        if (const auto id = StorageId::of(value, subject))
            dtypes.emplace(id->key, id->dtype);
    }
    const auto damaged = [&] {
        return badInput("{} is damaged: its storages are not those of its tensors. Download or save it again.",
                        subject);
    };
    TorchPickle::Storages storages;
    for (const PickleValue* key : keys.items) {
        const auto known = dtypes.find(key->text);
        if (known == dtypes.end())
            throw damaged();
        const std::uint64_t count = fromLittleEndian(asText(rest));
        if (rest.size() < kCountBytes || count > (rest.size() - kCountBytes) / byteWidth(known->second))
            throw badInput("{} is incomplete: it ends inside its tensors, after {}. Download it again.", subject,
                           formatBytes(content.bytes.size()));
        const std::uint64_t size = byteSize(known->second, count);
        storages.emplace(known->first, SharedBytes{rest.subspan(kCountBytes, size), content.owner});
        rest = rest.subspan(kCountBytes + size);
    }
    if (storages.size() != dtypes.size())
        throw damaged();
    return storages;
}

} // namespace

bool looksLikeLegacyTorch(Bytes content)
{
    const std::string_view start = asText(content).substr(0, 32); // later protocols put a frame before the number
    return start.starts_with('\x80') && start.find(kMagicNumber) != std::string_view::npos;
}

Checkpoint readLegacyTorch(const SharedBytes& content, const std::string& subject)
{
    Bytes rest = content.bytes;
    const auto next = [&] {
        auto pickle = std::make_unique<const Pickle>(SharedBytes{rest, content.owner}, subject);
        rest = rest.subspan(pickle->size());
        return pickle;
    };
    next();
    if (const std::int64_t version = next()->root().integer; version != kVersion)
        throw badInput("{} is a torch.save file of the unknown version {}. Load it and save it again.", subject,
                       version);
    const auto machine = next();
    if (const PickleValue& flag = machine->root().find("little_endian");
        flag.kind == PickleValue::Kind::Integer && flag.integer == 0)
        refuseBigEndian(subject);
    auto pickle = next();
    const auto keys = next();
    TorchPickle::Storages storages = readStorages(*pickle, keys->root(), content, rest, subject);

    Checkpoint checkpoint;
    const SavedObject object(std::make_shared<const TorchPickle>(std::move(pickle), std::move(storages), subject), "",
                             {}, checkpoint);
    checkpoint.rewrite = [object](Conversion& conversion, AtomicFile& file) {
        writeTorchArchive(object, conversion, file);
        conversion.notes.emplace_back(
            "It is now in the zip format of torch.save, which every PyTorch since 1.6 loads.");
    };
    return checkpoint;
}

} // namespace halfwise
