#include "core/checkpoint/safetensors/Safetensors.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/lowbit/PackedWriter.h"
#include "core/checkpoint/safetensors/SafetensorsHeader.h"

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
/// PyTorch's alignment of a tensor's memory. Its kernels add in another order at other addresses.
constexpr std::size_t kAlignment = 64;

void checkSize(const Placement& placement, const std::string& file)
{
    const std::string& name = placement.name;
    const std::uint64_t needed =
        TensorData::decoded({}, placement.dtype, placement.shape, fmt::format("{}: tensor '{}'", file, name))
            .byteCount();
    if (const std::uint64_t given = placement.end - placement.begin; given != needed)
        throw badInput(
            "{} is damaged: the offsets of tensor '{}' are out of range for its shape. They span {} bytes, and "
            "it needs {}. Download or save it again.",
            file, name, formatCount(given), formatCount(needed));
}

/// The tensors must cover the data exactly once.
void checkCoverage(std::vector<Placement>& placements, std::uint64_t dataStart, std::uint64_t fileSize,
                   const std::string& name)
{
    const auto isBefore = [](const Placement& a, const Placement& b) {
        return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
    };
    if (!std::is_sorted(placements.begin(), placements.end(), isBefore))
        std::sort(placements.begin(), placements.end(), isBefore);
    const std::uint64_t present = fileSize - dataStart;
    std::uint64_t covered = 0;
    for (const Placement& placement : placements) {
        if (placement.begin != covered)
            throw badInput("{} is damaged: by its offsets, tensor '{}' {}. Download or save it again.", name,
                           placement.name,
                           placement.begin < covered ? "overlaps the one before it"
                           : placement.end > present ? "is out of range, beyond the end of the file"
                                                     : "leaves a gap after the one before it");
        covered = placement.end;
    }
    if (covered > present)
        throw badInput("{} is incomplete: {} of {}. Download it again.", name, formatBytes(fileSize),
                       formatBytes(std::max(covered, dataStart + covered)));
    if (covered < present)
        throw badInput("{} is damaged: {} follow its last tensor. Download or save it again.", name,
                       formatBytes(present - covered));
}

std::string headerFor(const std::vector<SafetensorsEntry>& entries, const Metadata& metadata)
{
    // Built as text, since an ordered JSON object takes quadratic time in the number of its keys.
    std::string header = fmt::format("{{\"{}\":{}", kSafetensorsMetadataKey, dumpJson(metadata));
    std::uint64_t offset = 0;
    for (const SafetensorsEntry& entry : entries) {
        const std::string_view dtype = safetensorsName(entry.dtype);
        if (dtype.empty())
            throw badInput("Tensor '{}' is {}, which safetensors cannot hold. Export to a .pt file.", entry.name,
                           dtypeName(entry.dtype));
        if (entry.name == kSafetensorsMetadataKey)
            throw badInput("A tensor is named '{}', which safetensors reserves. Export to a .pt file.",
                           kSafetensorsMetadataKey);
        const std::uint64_t end = offset + TensorData{entry.dtype, entry.shape, {}, {}, {}}.byteCount();
        const OrderedJson described{{"dtype", dtype}, {"shape", entry.shape}, {"data_offsets", {offset, end}}};
        header += fmt::format(",{}:{}", dumpJson(entry.name), dumpJson(described));
        offset = end;
    }
    header += '}';
    header.append((kAlignment - (kLengthBytes + header.size()) % kAlignment) % kAlignment, ' ');
    if (header.size() > kMaxHeaderBytes)
        throw badInput(
            "The header would have {}, and safetensors allows {}. Export to a folder, with --max-shard-size.",
            formatBytes(header.size()), formatBytes(kMaxHeaderBytes));
    return header;
}

void writeEntries(std::vector<SafetensorsEntry> entries, const Metadata& metadata, AtomicFile& file)
{
    // Tensors that keep the next one aligned come first and stay in their order, so that nearly all lie as PyTorch
    // would allocate them. With the widest of the rest first, each starts at a multiple of its width, and can be
    // mapped.
    const auto rank = [](const SafetensorsEntry& entry) {
        const bool keepsAlignment = TensorData{entry.dtype, entry.shape, {}, {}, {}}.byteCount() % kAlignment == 0;
        return std::pair{keepsAlignment, keepsAlignment ? 0 : bitWidth(entry.dtype)};
    };
    std::ranges::stable_sort(entries, std::greater(), rank);
    const std::string header = headerFor(entries, metadata);
    file.write(littleEndian(header.size(), kLengthBytes));
    file.write(header);
    for (const SafetensorsEntry& entry : entries)
        entry.produce([&](Bytes piece) { file.write(piece); });
}

} // namespace

bool looksLikeSafetensors(Bytes content)
{
    const std::string_view text = asText(content);
    return text.size() > kLengthBytes && (text.substr(4, 5) == std::string_view("\0\0\0\0{", 5) ||
                                          (text.substr(kLengthBytes, 2) == "{\"" &&
                                           text.substr(0, 4096).find("\"data_offsets\"") != std::string_view::npos));
}

Checkpoint readSafetensors(const SharedBytes& content, const std::string& name)
{
    const std::uint64_t fileSize = content.bytes.size();
    const std::uint64_t headerBytes = fromLittleEndian(asText(content.bytes));
    if (headerBytes > kMaxHeaderBytes)
        throw badInput("{} is damaged: its header claims {}, and the format's limit is {}. Download or save it again.",
                       name, formatBytes(headerBytes), formatBytes(kMaxHeaderBytes));
    const std::uint64_t dataStart = kLengthBytes + headerBytes;
    if (dataStart > fileSize)
        throw badInput("{} is incomplete: it ends inside its header, after {}. Download it again.", name,
                       formatBytes(fileSize));

    Checkpoint checkpoint;
    std::vector<Placement> placements =
        readSafetensorsHeader(asText(content.bytes.subspan(kLengthBytes, headerBytes)), name, checkpoint.metadata);
    for (const Placement& placement : placements)
        checkSize(placement, name);
    checkCoverage(placements, dataStart, fileSize, name);

    std::vector<Placement*> byName;
    for (Placement& placement : placements)
        byName.push_back(&placement);
    std::stable_sort(byName.begin(), byName.end(), [](auto a, auto b) { return naturalLess(a->name, b->name); });
    checkpoint.tensors.reserve(placements.size());
    for (Placement* next : byName) {
        Placement& placement = *next;
        const SharedBytes storage{content.bytes.subspan(dataStart + placement.begin, placement.end - placement.begin),
                                  content.owner};
        checkpoint.tensors.push_back(
            {std::move(placement.name),
             TensorData::within(storage, placement.dtype, std::move(placement.shape), {}, 0, name)});
    }
    return checkpoint;
}

void writeSafetensors(Conversion& conversion, AtomicFile& file)
{
    writeSafetensors(conversion, conversion.tensors(), conversion.metadata, file);
}

void writeSafetensors(Conversion& conversion, std::span<const ExportedTensor> tensors, Metadata metadata,
                      AtomicFile& file)
{
    metadata.emplace("format", "pt"); // transformers looks for this entry
    std::vector<SafetensorsEntry> entries;
    for (const ExportedTensor& tensor : tensors) {
        if (tensor.quantisation)
            std::ranges::move(packedEntriesOf(tensor, conversion), std::back_inserter(entries));
        else
            entries.push_back({tensor.key, tensor.dtype, tensor.stored->data.shape,
                               [&](const ByteSink& write) { conversion.produce(tensor, write); }});
    }
    writeEntries(std::move(entries), metadata, file);
}

void writeSafetensors(const std::filesystem::path& path, std::vector<SafetensorsEntry> entries,
                      const Metadata& metadata)
{
    AtomicFile file(path);
    writeEntries(std::move(entries), metadata, file);
    file.commit();
}

} // namespace halfwise
