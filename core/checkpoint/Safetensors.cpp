#include "core/checkpoint/Safetensors.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/Json.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/Limits.h"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace halfwise {
namespace {

constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);
constexpr std::string_view kMetadataKey = "__metadata__";

/// In the order of DType. The format has no name for the empty ones.
constexpr std::array<std::string_view, kDTypeCount> kNames{
    "F16",     "BF16",    "F32",         "F64",         "BOOL",    "I8",      "I16",     "I32",
    "I64",     "U8",      "U16",         "U32",         "U64",     "",        "C64",     "",
    "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "F6_E2M3", "F6_E3M2", "F4"};

struct Placement {
    std::string name;
    DType dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t begin;
    std::uint64_t end;
};

Placement readPlacement(const std::string& name, const Json& entry, const std::string& file)
{
    const auto spelled = entry.at("dtype").get<std::string>();
    const auto* known = std::find(kNames.begin(), kNames.end(), spelled);
    if (known == kNames.end() || spelled.empty())
        throw badInput("{}: tensor '{}' has the dtype '{}', which Halfwise does not know. Update Halfwise.", file, name,
                       spelled);
    const Json& offsets = entry.at("data_offsets");
    const auto allCounts = [](const Json& list) {
        return list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_number_unsigned));
    };
    if (!allCounts(entry.at("shape")) || !allCounts(offsets) || offsets.size() != 2 || offsets[1] < offsets[0])
        throw badInput("{} is damaged: tensor '{}' has an impossible shape or offsets. Download or save it again.",
                       file, name);
    Placement placement{name, static_cast<DType>(known - kNames.begin()), entry.at("shape"), offsets[0], offsets[1]};
    const std::uint64_t needed =
        TensorData::decoded({}, placement.dtype, placement.shape, fmt::format("{}: tensor '{}'", file, name))
            .byteCount();
    if (const std::uint64_t given = placement.end - placement.begin; given != needed)
        throw badInput(
            "{} is damaged: the offsets of tensor '{}' are out of range for its shape. They span {} bytes, and "
            "it needs {}. Download or save it again.",
            file, name, formatCount(given), formatCount(needed));
    return placement;
}

/// The tensors must cover the data exactly once.
void checkCoverage(std::vector<Placement>& placements, std::uint64_t dataStart, std::uint64_t fileSize,
                   const std::string& name)
{
    std::sort(placements.begin(), placements.end(), [](const Placement& a, const Placement& b) {
        return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
    });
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
    std::string header = fmt::format("{{\"{}\":{}", kMetadataKey, dumpJson(metadata));
    std::uint64_t offset = 0;
    for (const SafetensorsEntry& entry : entries) {
        const std::string_view dtype = kNames.at(static_cast<std::size_t>(entry.dtype));
        if (dtype.empty())
            throw badInput("Tensor '{}' is {}, which safetensors cannot hold. Export to a .pt file.", entry.name,
                           dtypeName(entry.dtype));
        if (entry.name == kMetadataKey)
            throw badInput("A tensor is named '{}', which safetensors reserves. Export to a .pt file.", kMetadataKey);
        const std::uint64_t end = offset + TensorData{entry.dtype, entry.shape, {}, {}, {}}.byteCount();
        const OrderedJson described{{"dtype", dtype}, {"shape", entry.shape}, {"data_offsets", {offset, end}}};
        header += fmt::format(",{}:{}", dumpJson(entry.name), dumpJson(described));
        offset = end;
    }
    header += '}';
    header.append((kLengthBytes - header.size() % kLengthBytes) % kLengthBytes, ' ');
    if (header.size() > kMaxHeaderBytes)
        throw badInput(
            "The header would have {}, and safetensors allows {}. Export to a folder, with --max-shard-size.",
            formatBytes(header.size()), formatBytes(kMaxHeaderBytes));
    return header;
}

void writeEntries(std::vector<SafetensorsEntry> entries, const Metadata& metadata, AtomicFile& file)
{
    // With the widest first, every tensor starts at a multiple of its width, and readers can map it in place.
    std::stable_sort(entries.begin(), entries.end(), [](const SafetensorsEntry& a, const SafetensorsEntry& b) {
        return bitWidth(a.dtype) > bitWidth(b.dtype);
    });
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
    std::vector<Placement> placements;
    const Json header = parseJson(asText(content.bytes.subspan(kLengthBytes, headerBytes)), "The header of " + name);
    for (const auto& [key, entry] : header.items()) {
        try {
            if (key != kMetadataKey)
                placements.push_back(readPlacement(key, entry, name));
            else if (!entry.is_null())
                entry.get_to(checkpoint.metadata);
        } catch (const Json::exception& error) {
            throw badInput("{} is damaged: in the header's entry '{}', {}. Download or save it again.", name, key,
                           jsonProblem(error));
        }
    }
    checkCoverage(placements, dataStart, fileSize, name);

    std::sort(placements.begin(), placements.end(),
              [](const Placement& a, const Placement& b) { return naturalLess(a.name, b.name); });
    checkpoint.tensors.reserve(placements.size());
    for (Placement& placement : placements) {
        const SharedBytes storage{content.bytes.subspan(dataStart + placement.begin, placement.end - placement.begin),
                                  content.owner};
        checkpoint.tensors.push_back(
            {std::move(placement.name),
             TensorData::within(storage, placement.dtype, std::move(placement.shape), {}, 0, name)});
    }
    return checkpoint;
}

void writeSafetensors(Conversion& conversion, std::span<const ExportedTensor> tensors, const Metadata& metadata,
                      AtomicFile& file)
{
    std::vector<SafetensorsEntry> entries;
    for (const ExportedTensor& tensor : tensors)
        entries.push_back({tensor.key, tensor.dtype, tensor.stored->data.shape,
                           [&](const ByteSink& write) { conversion.produce(tensor, write); }});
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
