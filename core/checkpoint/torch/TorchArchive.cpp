#include "core/checkpoint/torch/TorchSave.h"

#include "core/base/JsonFields.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/hdf5/Hdf5.h"
#include "core/checkpoint/torch/PickleOps.h"
#include "core/checkpoint/torch/SavedObject.h"
#include "core/checkpoint/zip/ZipWriter.h"

#include <algorithm>

namespace halfwise {
namespace {

const std::string kRoot = "archive/";
const std::string kMetadataEntry = "halfwise/metadata.json";
/// This entry promises the exact layout of PyTorch's own writer, so a rewritten file must not have it.
const std::string kLayoutEntry = ".format_version";

/// Reads the pickle `stem`.pkl, whose storages lie in the folder `stem`.
std::shared_ptr<const TorchPickle> readPickle(const ZipArchive& zip, const std::string& stem)
{
    if (zip.contains("byteorder") && asText(zip.read("byteorder", kMaxHeaderBytes).bytes) == "big")
        refuseBigEndian(zip.subject());
    const std::uint64_t limit = zip.storage(stem + ".pkl").inflate ? kMaxProgramBytes : kMaxPickleBytes;
    auto pickle = std::make_unique<const Pickle>(zip.read(stem + ".pkl", limit), zip.subject());
    TorchPickle::Storages storages;
    for (const PickleValue& value : pickle->values()) {
        if (const auto id = StorageId::of(value, zip.subject()); id && !storages.contains(id->key))
            storages.emplace(id->key, zip.storage(fmt::format("{}/{}", stem, id->key)));
    }
    return std::make_shared<const TorchPickle>(std::move(pickle), std::move(storages), zip.subject());
}

void addStorage(ZipWriter& writer, const std::string& name, const TensorData& values, DType dtype,
                Conversion& conversion)
{
    writer.add(name, byteSize(dtype, values.count()),
               [&](const ByteSink& write) { conversion.produce(values, dtype, write); });
}

void addObject(ZipWriter& writer, const std::string& stem, const SavedObject& object, Conversion& conversion)
{
    std::vector<OutputStorage> storages;
    writer.add(stem + ".pkl", object.retyped(conversion, storages));
    for (const OutputStorage& storage : storages)
        addStorage(writer, stem + '/' + storage.key, storage.values, storage.dtype, conversion);
}

void finishNewArchive(ZipWriter& writer, const Metadata& metadata)
{
    writer.add("byteorder", "little");
    writer.add("version", "3\n");
    writer.add(kMetadataEntry, dumpJson(metadata));
    writer.finish();
}

/// Parses Halfwise's metadata entry, and returns no metadata if it is damaged.
Metadata metadataFromText(std::string_view text)
{
    try {
        return parseJson(text, "").get<Metadata>();
    } catch (const Error&) {
        return {};
    } catch (const Json::exception&) {
        return {};
    }
}

void rewrite(const ZipArchive& zip, const std::map<std::string, SavedObject>& objects, Conversion& conversion,
             AtomicFile& file)
{
    ZipWriter writer(file, kRoot);
    for (const auto& [stem, object] : objects)
        addObject(writer, stem, object, conversion);
    for (const std::string& name : zip.names()) {
        const auto isWritten = [&](const auto& object) {
            return name == object.first + ".pkl" || name.starts_with(object.first + '/');
        };
        if (name != kMetadataEntry && name != kLayoutEntry && std::none_of(objects.begin(), objects.end(), isWritten))
            writer.add(name, zip.storage(name));
    }
    writer.add(kMetadataEntry, dumpJson(conversion.metadata));
    writer.finish();
}

} // namespace

bool isTorchArchive(const FormatInput& input)
{
    // A .keras archive may hold an asset named data.pkl.
    return input.zip() && !isKerasArchive(input) && input.zipRoot()->contains("data.pkl");
}

bool isTorchScript(const FormatInput& input)
{
    return isTorchArchive(input) && input.zipRoot()->contains("constants.pkl");
}

Checkpoint readTorchArchive(const FormatInput& input)
{
    return readTorchZip(input.zipRoot(), "");
}

Checkpoint readTorchZip(const std::shared_ptr<const ZipArchive>& zip, const std::string& prefix)
{
    const bool isScript = zip->contains("constants.pkl");
    Checkpoint checkpoint;
    ScriptSources sources;
    if (isScript)
        sources = [&](std::string_view module) {
            std::string path(module);
            std::replace(path.begin(), path.end(), '.', '/');
            path = "code/" + path + ".py";
            return zip->contains(path) ? std::string(asText(zip->read(path, kMaxHeaderBytes).bytes)) : "";
        };

    std::map<std::string, SavedObject> objects;
    objects.try_emplace("data", readPickle(*zip, "data"), prefix, sources, checkpoint);
    if (isScript && checkpoint.tensors.empty()) // freezing turns every weight into a constant
        objects.try_emplace("constants", readPickle(*zip, "constants"), "constants", sources, checkpoint);
    if (zip->contains(kMetadataEntry))
        checkpoint.metadata = metadataFromText(asText(zip->read(kMetadataEntry, kMaxProgramBytes).bytes));
    checkpoint.rewrite = [zip, isScript, objects = std::move(objects)](Conversion& conversion, AtomicFile& file) {
        rewrite(*zip, objects, conversion, file);
        if (isScript)
            conversion.notes.emplace_back("It is still a TorchScript archive, and its code is unchanged.");
    };
    return checkpoint;
}

void writeTorchArchive(Conversion& conversion, AtomicFile& file)
{
    const std::vector<ExportedTensor>& tensors = conversion.tensors();
    const std::vector<std::size_t> storageOf = conversion.firstOfTies();
    std::string entries;
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const ExportedTensor& tensor = tensors[index];
        entries += pickled::text(tensor.key);
        entries += pickledTensor(std::to_string(storageOf[index]), tensor.dtype, tensor.stored->data.shape, tensor.key);
    }

    ZipWriter writer(file, kRoot);
    writer.add("data.pkl", fmt::format("{}{}.", pickled::kProtocol2, pickled::dictionary(entries)));
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        if (storageOf[index] == index)
            addStorage(writer, fmt::format("data/{}", index), tensors[index].stored->data, tensors[index].dtype,
                       conversion);
    }
    finishNewArchive(writer, conversion.metadata);
}

void writeTorchArchive(const SavedObject& object, Conversion& conversion, AtomicFile& file)
{
    ZipWriter writer(file, kRoot);
    addObject(writer, "data", object, conversion);
    finishNewArchive(writer, conversion.metadata);
}

std::vector<TensorData> readSavedTensors(const SharedBytes& content, const std::string& subject)
{
    Checkpoint checkpoint;
    nameTensors(*readPickle(*ZipArchive(content, subject).rootFolder(), "data"), "", {}, checkpoint);
    std::vector<TensorData> tensors;
    for (StoredTensor& tensor : checkpoint.tensors)
        tensors.push_back(tensor.data.inMemory());
    return tensors;
}

} // namespace halfwise
