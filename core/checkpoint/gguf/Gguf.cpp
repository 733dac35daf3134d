#include "core/checkpoint/gguf/Gguf.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/ForeignFormats.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/encoded/Encoded.h"
#include "core/checkpoint/gguf/GgmlTypes.h"

#include <set>

namespace halfwise {
namespace {

struct GgufTensor {
    std::string_view name;
    std::vector<std::int64_t> shape; ///< In PyTorch's order, which is the reverse of the file's.
    std::uint32_t type = 0;
    std::uint64_t offset = 0;
};

/// Reads the header of one file. Each entry takes some of the file's bytes, which bounds every loop.
class GgufHeader
{
public:
    explicit GgufHeader(const MappedFile& file) : m_name(file.path().string()), m_text(asText(file.bytes()))
    {
        take(4);
        checkVersion(number(4));
        const std::uint64_t tensorCount = number(8);
        entries = number(8);
        if (tensorCount > kMaxTensors)
            throw damaged(fmt::format("it claims {} tensors, and Halfwise opens up to {}", formatCount(tensorCount),
                                      formatCount(kMaxTensors)));
        for (std::uint64_t entry = 0; entry < entries; ++entry)
            readEntry();
        const std::size_t start = m_position;
        while (tensors.size() < tensorCount) {
            tensors.push_back(readTensor());
            if (m_position - start > kMaxNameBytes)
                throw damaged(fmt::format("its names and shapes take over {}", formatBytes(kMaxNameBytes)));
        }
        if (!std::has_single_bit(m_alignment) || m_alignment > UINT32_MAX)
            throw damaged(fmt::format("its alignment, {}, is no power of 2 below 2^32", m_alignment));
        dataStart = (m_position + m_alignment - 1) / m_alignment * m_alignment;
        releasePages(file.bytes().first(start)); // a vocabulary takes megabytes
    }

    Error damaged(const std::string& cause) const
    {
        return badInput("{} is damaged: {}. Download it again.", m_name, cause);
    }

    std::uint64_t entries = 0;
    std::uint64_t part = 0; ///< The file's place in a split model, from 0.
    std::uint64_t parts = 1;
    std::optional<std::uint64_t> tensorsInAllParts;
    std::vector<GgufTensor> tensors;
    std::uint64_t dataStart = 0;

private:
    static constexpr std::uint64_t kString = 8;
    static constexpr std::uint64_t kArray = 9;

    std::string_view take(std::uint64_t count, std::uint64_t width = 1)
    {
        if (count > (m_text.size() - m_position) / width)
            throw badInput("{} is incomplete: it ends inside its header, after {}. Download it again.", m_name,
                           formatBytes(m_text.size()));
        m_position += count * width;
        return m_text.substr(m_position - count * width, count * width);
    }

    std::uint64_t number(std::uint64_t bytes) { return fromLittleEndian(take(bytes)); }
    std::string_view text() { return take(number(8)); }

    void checkVersion(std::uint64_t version) const
    {
        if (version != 0 && version % 0x10000 == 0)
            throw badInput("{} is a big-endian GGUF file, which Halfwise does not read. Convert it with "
                           "gguf-convert-endian, or download the usual one.",
                           m_name);
        if (version != 2 && version != 3)
            throw badInput("{} has version {} of GGUF, and Halfwise reads versions 2 and 3. Convert its model again.",
                           m_name, version);
    }

    std::uint64_t widthOf(std::uint64_t type) const
    {
        constexpr std::array<std::uint8_t, 13> kWidths{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
        if (type >= kWidths.size())
            throw damaged(fmt::format("its metadata has a value of the unknown type {}", type));
        return kWidths[type];
    }

    void skipValues(std::uint64_t type, std::uint64_t count, int depth)
    {
        if (depth > kMaxNesting)
            throw damaged(fmt::format("its metadata is nested more than {} levels deep", kMaxNesting));
        if (const std::uint64_t width = widthOf(type); width > 0)
            take(count, width);
        for (std::uint64_t index = 0; type == kString && index < count; ++index)
            text();
        for (std::uint64_t index = 0; type == kArray && index < count; ++index) {
            const std::uint64_t inner = number(4);
            skipValues(inner, number(8), depth + 1);
        }
    }

    void readEntry()
    {
        const std::string_view key = text();
        const std::uint64_t type = number(4);
        if (widthOf(type) == 0)
            return skipValues(type, 1, 0);
        const std::uint64_t value = number(widthOf(type));
        if (key == "general.alignment")
            m_alignment = value;
        else if (key == "split.no")
            part = value;
        else if (key == "split.count")
            parts = value;
        else if (key == "split.tensors.count")
            tensorsInAllParts = value;
    }

    GgufTensor readTensor()
    {
        GgufTensor tensor{text()};
        const std::uint64_t rank = number(4);
        if (rank > kMaxDimensions)
            throw damaged(fmt::format("tensor '{}' claims {} dimensions", tensor.name.substr(0, 100), rank));
        tensor.shape.resize(rank);
        for (auto length = tensor.shape.rbegin(); length != tensor.shape.rend(); ++length)
            *length = static_cast<std::int64_t>(number(8));
        tensor.type = static_cast<std::uint32_t>(number(4));
        tensor.offset = number(8);
        return tensor;
    }

    std::string m_name;
    std::string_view m_text;
    std::size_t m_position = 0;
    std::uint64_t m_alignment = 32;
};

TensorData decodedBlocks(const GgmlType& type, const SharedBytes& blocks, const GgufTensor& tensor,
                         std::string_view subject)
{
    const auto decode = [&type, blocks](const ByteSink& consume) {
        const auto bytesOf = [&](std::uint64_t first, std::size_t count) {
            return blocks.bytes.subspan(first / type.blockValues * type.blockBytes,
                                        count / type.blockValues * type.blockBytes);
        };
        const auto fill = [&](std::uint64_t first, std::size_t count, std::byte* values) {
            const auto* block = reinterpret_cast<const std::uint8_t*>(bytesOf(first, count).data());
            for (std::size_t done = 0; done < count; done += type.blockValues, block += type.blockBytes)
                type.decode(block, reinterpret_cast<float*>(values) + done);
        };
        decodeInPieces(
            blocks.bytes.size() / type.blockBytes * type.blockValues, DType::Fp32, fill,
            [&](std::uint64_t first, std::size_t count) { releasePages(bytesOf(first, count)); }, consume);
    };
    return TensorData::decoded(decode, DType::Fp32, tensor.shape, subject);
}

/// Returns the size of a tensor of a known type.
std::uint64_t ggufBytesOf(const GgufTensor& tensor, const GgmlType& type, const GgufHeader& header,
                          std::string_view subject)
{
    const std::uint64_t count = TensorData::decoded({}, DType::Fp32, tensor.shape, subject).count();
    const auto width = static_cast<std::uint64_t>(tensor.shape.empty() ? 1 : tensor.shape.back());
    if (width % type.blockValues != 0)
        throw header.damaged(fmt::format("tensor '{}' has rows of {} values, and {} has blocks of {}", tensor.name,
                                         width, type.name, type.blockValues));
    return count / type.blockValues * type.blockBytes;
}

void addGgufTensors(const std::shared_ptr<const MappedFile>& file, GgufHeader& header, std::vector<StoredTensor>& all)
{
    constexpr std::uint64_t kLargestOffset = std::uint64_t{1} << 60U; // keeps the sums below from wrapping
    const std::string name = file->path().string();
    const std::uint64_t size = file->bytes().size();
    std::vector<GgufTensor>& tensors = header.tensors;
    const auto subjectOf = [&](const GgufTensor& tensor) { return fmt::format("{}: tensor '{}'", name, tensor.name); };
    // An empty tensor shares its offset with the next one.
    std::ranges::stable_sort(tensors, {}, [](const GgufTensor& tensor) {
        return std::pair(tensor.offset, std::ranges::count(tensor.shape, 0) == 0);
    });

    std::vector<std::uint64_t> sizes;
    std::uint64_t end = 0;
    for (const GgufTensor& tensor : tensors) {
        if (tensor.offset < end || tensor.offset > kLargestOffset)
            throw header.damaged(fmt::format("by its offset, tensor '{}' {}", tensor.name,
                                             tensor.offset < end ? "overlaps the one before it" : "is out of range"));
        // A type from a newer ggml, or from a fork, reaches as far as the next tensor.
        const std::uint64_t next =
            &tensor == &tensors.back() ? size - std::min(size, header.dataStart) : (&tensor)[1].offset;
        const GgmlType* type = ggmlTypeWithId(tensor.type);
        sizes.push_back(type ? ggufBytesOf(tensor, *type, header, subjectOf(tensor))
                             : std::min(next, kLargestOffset) - std::min(next, tensor.offset));
        end = tensor.offset + sizes.back();
    }
    if (!tensors.empty() && header.dataStart + end > size)
        throw badInput("{} is incomplete: {} of {}. Download it again.", name, formatBytes(size),
                       formatBytes(header.dataStart + end));

    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const GgufTensor& tensor = tensors[index];
        const SharedBytes stored{file->bytes().subspan(header.dataStart + tensor.offset, sizes[index]), file};
        const GgmlType* type = ggmlTypeWithId(tensor.type);
        const Encoding encoding{type ? std::string(type->name) : fmt::format("ggml_type_{}", tensor.type),
                                sizes[index]};
        const std::string subject = subjectOf(tensor);
        std::string own(tensor.name);
        if (const std::optional<DType> dtype = type ? type->dtype() : std::nullopt)
            all.push_back({std::move(own), TensorData::within(stored, *dtype, tensor.shape, {}, 0, subject)});
        else if (type && type->decode)
            all.push_back(encodedTensor(std::move(own), decodedBlocks(*type, stored, tensor, subject), encoding));
        else
            all.push_back(undecodableTensor(std::move(own), tensor.shape, encoding, subject));
    }
}

std::string ggufPartSuffix(std::uint64_t part, std::uint64_t parts)
{
    return fmt::format("-{:05}-of-{:05}.gguf", part + 1, parts);
}

/// Adds the tensors of the other files of a split model.
void addOtherGgufParts(const MappedFile& named, const GgufHeader& own, Checkpoint& checkpoint)
{
    constexpr std::uint64_t kMostParts = UINT16_MAX; // llama.cpp counts them in 16 bits
    if (own.parts > kMostParts || own.part >= own.parts)
        throw own.damaged(fmt::format("it claims to be part {} of {}", own.part + 1, own.parts));
    const std::string name = named.path().string();
    const std::string suffix = ggufPartSuffix(own.part, own.parts);
    if (!name.ends_with(suffix)) {
        checkpoint.notes.push_back(
            fmt::format("This is only part {} of {}. The others are found if its name ends in {}.", own.part + 1,
                        own.parts, suffix));
        return;
    }
    for (std::uint64_t part = 0; part < own.parts; ++part) {
        if (part == own.part)
            continue;
        const std::filesystem::path path =
            name.substr(0, name.size() - suffix.size()) + ggufPartSuffix(part, own.parts);
        if (std::error_code ignored; !std::filesystem::exists(std::filesystem::symlink_status(path, ignored)))
            throw badInput("{} is one of {} files, and the model is incomplete: {} is missing. Download it into that "
                           "folder.",
                           name, own.parts, path.filename().string());
        const auto file = checkpoint.linkedFiles.emplace_back(std::make_shared<const MappedFile>(path));
        if (!isGguf(FormatInput(file)))
            refuseForeignFile(*file);
        GgufHeader header(*file);
        if (header.part != part || header.parts != own.parts || header.tensorsInAllParts != own.tensorsInAllParts)
            throw badInput("{} and {} are from different splits. Download both again.", name, path.string());
        addGgufTensors(file, header, checkpoint.tensors);
        if (checkpoint.tensors.size() > kMaxTensors)
            return;
    }
    if (own.tensorsInAllParts.value_or(checkpoint.tensors.size()) != checkpoint.tensors.size())
        throw own.damaged(fmt::format("its {} files hold {} tensors, and should hold {}", own.parts,
                                      checkpoint.tensors.size(), own.tensorsInAllParts.value_or(0)));
    checkpoint.notes.push_back(fmt::format("These are the tensors of all {} files of the split model.", own.parts));
}

void noteUndecodable(Checkpoint& checkpoint)
{
    std::set<std::string> formats;
    std::size_t count = 0;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        if (isUndecodable(tensor)) {
            formats.emplace(tensor.storedAs());
            ++count;
        }
    }
    if (count > 0)
        checkpoint.notes.push_back(fmt::format("Halfwise cannot decode {}, so statistics and comparisons leave out {}.",
                                               listing({formats.begin(), formats.end()}, 8),
                                               formatCount(count, "tensor", "tensors")));
}

} // namespace

bool isGguf(const FormatInput& input)
{
    return asText(input.content().bytes).starts_with("GGUF");
}

Checkpoint readGguf(const FormatInput& input)
{
    Checkpoint checkpoint;
    GgufHeader header(*input.file());
    addGgufTensors(input.file(), header, checkpoint.tensors);
    if (header.parts > 1)
        addOtherGgufParts(*input.file(), header, checkpoint);
    std::ranges::stable_sort(checkpoint.tensors, naturalLess, &StoredTensor::name);
    if (header.entries > 0)
        checkpoint.otherContent.emplace_back("GGUF's metadata");
    noteUndecodable(checkpoint);
    return checkpoint;
}

std::string firstGgufPartOf(const std::string& fileName)
{
    const std::string first = ggufPartSuffix(0, 0);
    const std::size_t start = fileName.size() - first.size();
    const std::size_t numbered = first.find("-of-");
    if (fileName.size() < first.size() || !fileName.ends_with(".gguf") || fileName.rfind("-of-") != start + numbered)
        return fileName;
    return std::string(fileName).replace(start, numbered, first, 0, numbered);
}

} // namespace halfwise
