#include "core/checkpoint/Checkpoint.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ForeignFormats.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/checkpoint/lowbit/CompressedTensors.h"
#include "core/checkpoint/names/Conventions.h"
#include "core/checkpoint/torch/Distributed.h"

#include <unordered_map>

namespace halfwise {
namespace {

Checkpoint readByContent(const FormatInput& input)
{
    for (const FileFormat& format : fileFormats()) {
        if (format.matches && format.matches(input)) {
            Checkpoint checkpoint = format.read(input);
            checkpoint.format = &format;
            return checkpoint;
        }
    }
    if (input.zip())
        refuseForeignArchive(*input.zipRoot());
    refuseForeignFile(*input.file());
}

/// Makes each name valid UTF-8, and numbers those that repeat. The keys "a.b" and {"a": {"b"}} join to the same name.
void makeNamesDistinct(std::vector<StoredTensor>& tensors)
{
    for (StoredTensor& tensor : tensors)
        tensor.name = validUtf8(std::move(tensor.name));
    const auto isOutOfOrder = [](const StoredTensor& a, const StoredTensor& b) { return !naturalLess(a.name, b.name); };
    if (std::adjacent_find(tensors.begin(), tensors.end(), isOutOfOrder) == tensors.end()) // then none repeats
        return;
    std::unordered_map<std::string, std::size_t> uses;
    for (StoredTensor& tensor : tensors) {
        for (std::size_t use = 0; (use = ++uses[tensor.name]) > 1;)
            tensor.name += fmt::format("#{}", use);
    }
}

std::uint64_t bytesOnDisk(const Checkpoint& checkpoint)
{
    std::uint64_t total = checkpoint.file->bytes().size();
    for (const Shard& shard : checkpoint.shards)
        total += shard.file->bytes().size();
    for (const auto& linked : checkpoint.linkedFiles)
        total += linked->bytes().size();
    return total;
}

} // namespace

std::string_view StoredTensor::storedAs() const
{
    return encoding ? encoding->name : dtypeName(data.dtype);
}

std::uint64_t StoredTensor::storedBytes() const
{
    return encoding ? encoding->bytes : data.byteCount();
}

std::string_view WeightSet::key() const
{
    constexpr std::array<std::string_view, 3> keys{"model", "ema", "optimizer"};
    return keys.at(static_cast<std::size_t>(kind));
}

std::string_view WeightSet::label() const
{
    constexpr std::array<std::string_view, 3> labels{"model weights", "EMA weights", "optimiser state"};
    return labels.at(static_cast<std::size_t>(kind));
}

std::uint64_t Checkpoint::byteCount() const
{
    std::uint64_t total = 0;
    for (const StoredTensor& tensor : tensors)
        total += tensor.tiedTo ? 0 : tensor.storedBytes();
    return total;
}

void Checkpoint::throwIfChanged() const
{
    file->throwIfChanged();
    for (const Shard& shard : shards)
        shard.file->throwIfChanged();
    for (const auto& linked : linkedFiles)
        linked->throwIfChanged();
}

Checkpoint readCheckpointFile(const std::shared_ptr<const MappedFile>& file)
{
    try {
        Checkpoint checkpoint = readByContent(FormatInput(file));
        file->throwIfChanged();
        checkpoint.file = file;
        return checkpoint;
    } catch (const Error&) {
        file->throwIfChanged(); // the likelier cause
        throw;
    }
}

std::shared_ptr<const Checkpoint> openCheckpoint(const std::filesystem::path& path)
{
    std::error_code ignored;
    Checkpoint checkpoint;
    if (std::filesystem::is_directory(path, ignored)) {
        checkpoint = readModelFolder(path);
    } else if (path.filename() == "config.json" && std::filesystem::exists(path, ignored)) {
        checkpoint = readModelFolder(path.has_parent_path() ? path.parent_path() : ".");
    } else {
        const auto file = std::make_shared<const MappedFile>(path);
        if (isDistributedPart(path))
            checkpoint = readDistributedAround(*file);
        else
            checkpoint = looksLikeIndex(file->bytes()) ? readShards(file) : readCheckpointFile(file);
    }
    if (checkpoint.tensors.size() > kMaxTensors)
        throw badInput("{} holds {} tensors, and Halfwise opens up to {}. Split it into several checkpoints.",
                       path.string(), formatCount(checkpoint.tensors.size()), formatCount(kMaxTensors));
    checkExpansion(checkpoint.byteCount(), bytesOnDisk(checkpoint), path.string());
    if (!checkpoint.hasGraph) { // with a graph, the model's own code decides
        makeNamesDistinct(checkpoint.tensors);
        checkForPlaceholders(checkpoint);
        fixQuantisationScales(checkpoint.tensors);
        joinCompressedLayers(checkpoint);
        checkpoint.sets = findWeightSets(checkpoint.tensors);
    }
    for (std::string& note : checkpoint.notes)
        note = printable(note);
    return std::make_shared<const Checkpoint>(std::move(checkpoint));
}

} // namespace halfwise
