#include "core/checkpoint/torch/Distributed.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/torch/ChunkedTensor.h"
#include "core/checkpoint/torch/TorchPickle.h"
#include "core/checkpoint/torch/TorchSave.h"

#include <algorithm>

namespace halfwise {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDistributedMetadata = ".metadata";
constexpr std::string_view kGatherInPyTorch =
    "Load it in PyTorch with the reader that matches its writer, and save it with torch.save.";

bool isDataFile(const fs::path& path)
{
    return path.extension() == ".distcp";
}

/// With `use_collectives=False`, each rank writes its own metadata file, such as __0.metadata.
bool isRankMetadata(const fs::path& path)
{
    return path.extension() == kDistributedMetadata && path.filename().string().starts_with("__");
}

std::vector<fs::path> pathsIn(const fs::path& folder, bool (*isWanted)(const fs::path&))
{
    std::vector<fs::path> paths;
    std::error_code ignored;
    std::copy_if(fs::directory_iterator(folder, ignored), {}, std::back_inserter(paths), isWanted);
    std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) { return naturalLess(a.native(), b.native()); });
    return paths;
}

/// A field of a pickled dataclass, or a value of no kind.
const PickleValue& fieldOf(const PickleValue& object, std::string_view name)
{
    constexpr std::size_t kMostFields = 100; // the search is linear
    static const PickleValue kNoFields;
    return (object.state && object.state->entries.size() <= 2 * kMostFields ? *object.state : kNoFields).find(name);
}

/// Where one chunk's archive lies.
struct ChunkPlace {
    std::shared_ptr<const MappedFile> file;
    Bytes bytes;
};

TensorData openChunk(const ChunkPlace& place, DType dtype, const std::vector<std::int64_t>& shape,
                     const std::string& tensor)
{
    const std::string subject = fmt::format("{}: a chunk of '{}'", place.file->path().string(), tensor);
    if (!ZipArchive::looksLikeOne(place.bytes))
        throw badInput("{} is not where the metadata places it. The files are damaged, or from different saves. Copy "
                       "or save the checkpoint again.",
                       subject);
    const std::vector<TensorData> saved = readSavedTensors({place.bytes, place.file}, subject);
    if (saved.size() != 1 || saved[0].dtype != dtype || saved[0].shape != shape)
        throw badInput("{} has another dtype or shape than the metadata says. The files are from different saves, so "
                       "copy or save the checkpoint again.",
                       subject);
    return saved[0];
}

class DistributedReader
{
public:
    explicit DistributedReader(fs::path folder) : m_folder(std::move(folder))
    {
        // The metadata grows with the ranks, and a checkpoint from thousands of them is as large itself.
        constexpr std::uint64_t kDataBytesPerByte = 16;
        std::uint64_t dataBytes = 0;
        for (const fs::path& path : pathsIn(m_folder, isDataFile))
            dataBytes += FileStamp::of(path).value_or(FileStamp()).size;
        m_memoryLimit = std::max(kMaxPickleMemory, dataBytes / kDataBytesPerByte);
    }

    void readMetadata(const fs::path& path)
    {
        const auto file = std::make_shared<const MappedFile>(path);
        m_checkpoint.file ? m_checkpoint.linkedFiles.emplace_back(file) : m_checkpoint.file = file;
        const Pickle pickle({file->bytes(), file}, path.string(), m_memoryLimit);
        const PickleValue& entries = fieldOf(pickle.root(), "state_dict_metadata");
        const PickleValue& storage = fieldOf(pickle.root(), "storage_data");
        if (!entries.isContainer() || !storage.isContainer())
            throw badInput("{} is not the metadata of a distributed checkpoint, or it is damaged. Save the checkpoint "
                           "again.",
                           path.string());
        const Places places = readPlaces(storage);
        for (std::size_t index = 0; index < entries.entries.size(); index += 2)
            readEntry(entries.entries[index]->text, *entries.entries[index + 1], places);
    }

    Checkpoint finish()
    {
        for (auto& [name, tensor] : m_tensors) {
            std::vector<TensorChunk> chunks;
            for (auto& [box, place] : tensor.chunks) {
                const auto open = [place = place, dtype = tensor.dtype, shape = box.second, name = name] {
                    return openChunk(place, dtype, shape, name);
                };
                chunks.push_back({box.first, box.second, open});
            }
            m_checkpoint.tensors.push_back(
                {name, tensorFromChunks(tensor.dtype, tensor.shape, std::move(chunks), subjectOf(name))});
        }
        std::ranges::sort(m_checkpoint.tensors, naturalLess, &StoredTensor::name);
        m_checkpoint.otherContent.assign(m_others.begin(), m_others.end());
        if (!m_unknownDTypes.empty())
            m_checkpoint.notes.push_back(
                fmt::format("Tensors of {} are not listed, since Halfwise does not read that dtype here.",
                            listing({m_unknownDTypes.begin(), m_unknownDTypes.end()}, 3)));
        m_checkpoint.format = &formatNamed("torch-distributed");
        m_checkpoint.folder = m_folder;
        return std::move(m_checkpoint);
    }

private:
    using Lengths = std::vector<std::int64_t>;
    /// Each chunk's place, by its tensor's name and its offsets.
    using Places = std::map<std::pair<std::string_view, Lengths>, ChunkPlace>;

    struct Tensor {
        DType dtype;
        Lengths shape;
        /// The tensor's chunks by offsets and shape, so that a chunk which several ranks have saved counts once.
        std::map<std::pair<Lengths, Lengths>, ChunkPlace> chunks;
    };

    std::string subjectOf(std::string_view tensor) const
    {
        return fmt::format("{}: tensor '{}'", m_folder.string(), tensor);
    }

    /// Bounds the copies of names and shapes, which a pickle can share among any number of entries.
    void countCopy(std::string_view name, std::size_t dimensions)
    {
        constexpr std::uint64_t kEntryBytes = 256;
        if ((m_copiedBytes += kEntryBytes + name.size() + 6 * dimensions * sizeof(std::int64_t)) > m_memoryLimit / 2)
            throw badInput("{} lists more chunks than fit in {} of memory, which is Halfwise's limit. Save the weights "
                           "alone.",
                           m_folder.string(), formatBytes(m_memoryLimit));
    }

    const std::shared_ptr<const MappedFile>& dataFile(const std::string& name)
    {
        std::shared_ptr<const MappedFile>& file = m_files[name];
        if (file)
            return file;
        if (!staysWithinFolder(name))
            throw badInput("The metadata in {} names the file '{}' outside that folder, so it is damaged. Save the "
                           "checkpoint again.",
                           m_folder.string(), name);
        if (std::error_code ignored; !fs::exists(fs::symlink_status(m_folder / name, ignored)))
            throw badInput("{} is incomplete: {} is missing. Copy every rank's files into that folder.",
                           m_folder.string(), name);
        return file = m_checkpoint.linkedFiles.emplace_back(std::make_shared<const MappedFile>(m_folder / name));
    }

    Places readPlaces(const PickleValue& storage)
    {
        Places places;
        for (std::size_t index = 0; index < storage.entries.size(); index += 2) {
            const PickleValue& key = *storage.entries[index];
            const PickleValue& place = *storage.entries[index + 1];
            if (const PickleValue& steps = fieldOf(place, "transform_descriptors"); !steps.items.empty())
                throw badInput("{} was saved through the extension {}, which Halfwise does not read. {}",
                               m_folder.string(), steps[0].text.substr(0, 60), kGatherInPyTorch);
            const std::string_view fileName = fieldOf(place, "relative_path").text;
            const std::string_view name = fieldOf(key, "fqn").text;
            Lengths offsets = fieldOf(key, "offset").integers();
            countCopy(name.size() > fileName.size() ? name : fileName, offsets.size());

            const auto& file = dataFile(std::string(fileName));
            const auto offset = static_cast<std::uint64_t>(fieldOf(place, "offset").integer);
            const auto length = static_cast<std::uint64_t>(fieldOf(place, "length").integer);
            if (const std::uint64_t size = file->bytes().size(); offset > size || length > size - offset)
                throw badInput("{} is incomplete: it ends after {}, and a part of '{}' lies beyond that. Copy or save "
                               "the checkpoint again.",
                               file->path().string(), formatBytes(size), name);
            places.insert({{name, std::move(offsets)}, {file, file->bytes().subspan(offset, length)}});
        }
        return places;
    }

    void readEntry(std::string_view name, const PickleValue& entry, const Places& places)
    {
        countCopy(name, kMaxDimensions);
        const PickleValue& properties = fieldOf(entry, "properties");
        // The state of the properties is a tuple, and in PyTorch's first releases of the format a dict.
        const bool isTuple = properties.state && properties.state->kind == PickleValue::Kind::Sequence;
        const std::string_view dtypeText = (isTuple ? (*properties.state)[0] : fieldOf(properties, "dtype")).text;
        const std::optional<DType> dtype = dtypeFromTorchName(dtypeText);
        if (!dtype || bitWidth(*dtype) < 8) {
            if (entry.text != "BytesStorageMetadata")
                m_unknownDTypes.emplace(dtypeText.substr(0, 60));
            m_others.emplace(name);
            return;
        }

        const Lengths shape = fieldOf(entry, "size").integers();
        Tensor& tensor = m_tensors.try_emplace(std::string(name), Tensor{*dtype, shape}).first->second;
        if (tensor.dtype != dtype || tensor.shape != shape)
            throw badInput("{} has another dtype or shape on each rank. Save a state that all ranks agree on.",
                           subjectOf(name));
        for (const PickleValue* chunk : fieldOf(entry, "chunks").items) {
            countCopy(name, shape.size());
            Lengths offsets = fieldOf(*chunk, "offsets").integers();
            Lengths sizes = fieldOf(*chunk, "sizes").integers();
            if (std::ranges::count(sizes, 0) > 0) // a rank's share of a short tensor may be empty
                continue;
            const auto place = places.find({name, offsets});
            if (place == places.end())
                throw badInput("{} is damaged: one of its chunks lies in no file. Save the checkpoint again.",
                               subjectOf(name));
            tensor.chunks.insert({{std::move(offsets), std::move(sizes)}, place->second});
            checkSerialisation(place->second);
        }
    }

    /// Checks how the chunks are serialised. A writer uses one way for all its files, so the first chunk tells.
    void checkSerialisation(const ChunkPlace& place)
    {
        if (!std::exchange(m_hasSeenChunk, true) && !ZipArchive::looksLikeOne(place.bytes))
            throw badInput("{} does not hold its chunks as torch.save writes them. It is damaged, or its writer used "
                           "another serialisation format. {}",
                           place.file->path().string(), kGatherInPyTorch);
    }

    fs::path m_folder;
    std::uint64_t m_memoryLimit;
    std::uint64_t m_copiedBytes = 0;
    bool m_hasSeenChunk = false;
    Checkpoint m_checkpoint;
    std::map<std::string, std::shared_ptr<const MappedFile>> m_files;
    std::map<std::string, Tensor> m_tensors;
    std::set<std::string> m_others;
    std::set<std::string> m_unknownDTypes;
};

} // namespace

bool isDistributedPart(const fs::path& path)
{
    return isDataFile(path) || isRankMetadata(path) || path.filename() == kDistributedMetadata;
}

bool holdsDistributedCheckpoint(const fs::path& folder)
{
    std::error_code ignored;
    if (!pathsIn(folder, isDataFile).empty())
        return true;
    // Other programs leave a .metadata too.
    return fs::is_regular_file(folder / kDistributedMetadata, ignored) &&
           asText(MappedFile(folder / kDistributedMetadata).bytes()).substr(0, 256).find("torch.distributed") !=
               std::string_view::npos;
}

Checkpoint readDistributedFolder(const fs::path& folder)
{
    std::vector<fs::path> metadata{folder / kDistributedMetadata};
    if (std::error_code ignored; !fs::exists(fs::symlink_status(metadata[0], ignored)))
        metadata = pathsIn(folder, isRankMetadata);
    if (metadata.empty())
        throw badInput(
            "{} holds parts of a distributed checkpoint, and lacks the hidden file .metadata, which names "
            "their tensors. Copy it from where the checkpoint was saved; a save that did not finish has none.",
            folder.string());
    DistributedReader reader(folder);
    for (const fs::path& path : metadata)
        reader.readMetadata(path);
    return reader.finish();
}

Checkpoint readDistributedAround(const MappedFile& part)
{
    const fs::path folder = fs::absolute(part.path()).lexically_normal().parent_path();
    Checkpoint checkpoint = readDistributedFolder(folder);
    const auto isPart = [&](const auto& file) { return file->path().filename() == part.path().filename(); };
    if (!isPart(checkpoint.file) && std::ranges::none_of(checkpoint.linkedFiles, isPart))
        throw badInput("{} is left from another save, and is no part of the distributed checkpoint in {}. Open that "
                       "folder.",
                       part.path().filename().string(), folder.string());
    if (isDataFile(part.path()))
        checkpoint.notes.push_back(
            fmt::format("{} is one part of a distributed checkpoint, so its whole folder was opened.",
                        part.path().filename().string()));
    return checkpoint;
}

} // namespace halfwise
