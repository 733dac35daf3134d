#include "core/checkpoint/numpy/Npz.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ByteOrder.h"
#include "core/checkpoint/zip/ZipArchive.h"

#include <charconv>

namespace halfwise {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint64_t kMaxArrayHeader = 1'000'000;
constexpr std::size_t kLongestTypeCode = 60;

const std::map<std::string_view, DType> kTypeCodes{
    {"f2", DType::Fp16},      {"f4", DType::Fp32},       {"f8", DType::Fp64},   {"b1", DType::Bool},
    {"i1", DType::Int8},      {"i2", DType::Int16},      {"i4", DType::Int32},  {"i8", DType::Int64},
    {"u1", DType::UInt8},     {"u2", DType::UInt16},     {"u4", DType::UInt32}, {"u8", DType::UInt64},
    {"c8", DType::Complex64}, {"c16", DType::Complex128}};

/// An .npy file, whose header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class Array
{
public:
    Array(Storage file, std::string subject) : m_file(std::move(file)), m_subject(std::move(subject))
    {
        const std::string start = text(0, kMagic.size() + 2);
        if (!start.starts_with(kMagic))
            throw damaged();
        const std::size_t lengthBytes = start[kMagic.size()] == 1 ? 2 : 4;
        const std::uint64_t length = fromLittleEndian(text(start.size(), lengthBytes));
        m_header = text(start.size() + lengthBytes, length);
        m_dataStart = start.size() + lengthBytes + length;
    }

    /// Returns the array's type, such as "<f4", or "records" for a structured array.
    std::string_view typeCode() const
    {
        const std::string_view value = field("descr");
        return value.starts_with('[') ? "records"
                                      : value.substr(1, std::min(value.find(value[0], 1) - 1, kLongestTypeCode));
    }

    std::optional<TensorData> tensor() const
    {
        const std::string_view code = typeCode();
        const auto dtype = kTypeCodes.find(code.substr(std::min<std::size_t>(code.size(), 1)));
        if (dtype == kTypeCodes.end())
            return std::nullopt;
        std::vector<std::int64_t> strides;
        if (field("fortran_order").starts_with("True")) { // row-major, with the axes the other way round
            std::vector<std::int64_t> reversed = shape();
            std::reverse(reversed.begin(), reversed.end());
            strides = TensorData::decoded({}, dtype->second, reversed, m_subject).strides;
            std::reverse(strides.begin(), strides.end());
        }
        const TensorData data = TensorData::within(m_file.part(m_dataStart, m_file.size - m_dataStart), dtype->second,
                                                   shape(), strides, 0, m_subject);
        if (code[0] != '>')
            return data;
        return data.edited([width = byteWidth(data.dtype) / (code[1] == 'c' ? 2 : 1)](std::span<std::byte> piece) {
            for (std::size_t at = 0; at < piece.size(); at += width)
                std::reverse(&piece[at], &piece[at] + width);
        });
    }

private:
    Error damaged() const { return badInput("{} has a damaged header. Download or save the file again.", m_subject); }

    std::string text(std::uint64_t offset, std::uint64_t length) const
    {
        if (length > kMaxArrayHeader || offset + length > m_file.size)
            throw damaged();
        return std::string(asText(m_file.part(offset, length).unchecked().whole().bytes));
    }

    /// Returns the header's text from the start of a key's value to the header's end.
    std::string_view field(std::string_view key) const
    {
        const std::size_t colon = m_header.find(':', m_header.find(key));
        const std::string_view value =
            colon == std::string::npos ? "" : trimmed(std::string_view(m_header).substr(colon + 1));
        if (value.empty())
            throw damaged();
        return value;
    }

    std::vector<std::int64_t> shape() const
    {
        const std::string_view value = field("shape");
        if (!value.starts_with('(') || value.find(')') == std::string_view::npos)
            throw damaged();
        std::vector<std::int64_t> lengths;
        for (std::size_t at = 1; value[at = value.find_first_not_of(" ,L", at)] != ')';) { // Python 2 wrote 3L
            const auto [end, problem] =
                std::from_chars(&value[at], value.data() + value.size(), lengths.emplace_back());
            if (problem != std::errc())
                throw damaged();
            at = static_cast<std::size_t>(end - value.data());
        }
        return lengths;
    }

    Storage m_file;
    std::string m_subject;
    std::string m_header;
    std::uint64_t m_dataStart = 0;
};

} // namespace

bool isNpz(const FormatInput& input)
{
    const auto zip = input.zip();
    return zip && !zip->find("", kSuffix).empty() && zip->find("", "data.pkl").empty() &&
           zip->find("", "archive_format").empty();
}

Checkpoint readNpz(const FormatInput& input)
{
    const ZipArchive& zip = *input.zip();
    Checkpoint checkpoint;
    std::vector<std::string> unread;
    for (const std::string& entry : zip.names()) {
        if (!entry.ends_with(kSuffix)) {
            checkpoint.otherContent.push_back(entry);
            continue;
        }
        std::string name = entry.substr(0, entry.size() - kSuffix.size());
        const Storage storage = zip.storage(entry);
        const Array array(storage, fmt::format("{}: array '{}'", zip.subject(), name));
        std::replace(name.begin(), name.end(), '/', '.');
        if (std::optional<TensorData> data = array.tensor()) {
            checkpoint.tensors.push_back({name, std::move(*data)});
        } else {
            if (storage.checksum) // damage may be what made its type unknown, and nothing reads it later
                storage.checksum();
            unread.push_back(fmt::format("{} ({})", name, array.typeCode()));
            checkpoint.otherContent.push_back(name);
        }
    }
    if (!unread.empty())
        checkpoint.notes.push_back(
            fmt::format("Arrays of objects, text or raw bytes are not listed: {}.", listing(unread, 5)));
    return checkpoint;
}

} // namespace halfwise
