#include "core/checkpoint/onnx/Values.h"

#include "core/base/Error.h"
#include "core/base/Text.h"
#include "core/checkpoint/ModelFolder.h"
#include "core/numeric/lowbit/Packing.h"

#include <protozero/pbf_reader.hpp>

#include <charconv>

namespace halfwise::onnx {
namespace {

/// The fields of a TensorProto that hold its values where `raw_data` does not.
enum class TypedField : std::uint32_t { Floats = 4, Int32s = 5, Int64s = 7, Doubles = 10, UInt64s = 11 };

struct ElementType {
    std::int64_t id;
    DType dtype;
    TypedField field = TypedField::Int32s;
    /// For a type that shares a byte among several values. `dtype` is then that of the bytes.
    std::string_view packedName;
    int bits = 0;
    Numbers::Code code = Numbers::Code::Unsigned;
};

constexpr std::array kElementTypes{
    ElementType{1, DType::Fp32, TypedField::Floats},
    ElementType{2, DType::UInt8},
    ElementType{3, DType::Int8},
    ElementType{4, DType::UInt16},
    ElementType{5, DType::Int16},
    ElementType{6, DType::Int32},
    ElementType{7, DType::Int64, TypedField::Int64s},
    ElementType{9, DType::Bool},
    ElementType{10, DType::Fp16},
    ElementType{11, DType::Fp64, TypedField::Doubles},
    ElementType{12, DType::UInt32, TypedField::UInt64s},
    ElementType{13, DType::UInt64, TypedField::UInt64s},
    ElementType{14, DType::Complex64, TypedField::Floats},
    ElementType{15, DType::Complex128, TypedField::Doubles},
    ElementType{16, DType::Bf16},
    ElementType{17, DType::Fp8E4M3},
    ElementType{18, DType::Fp8E4M3Fnuz},
    ElementType{19, DType::Fp8E5M2},
    ElementType{20, DType::Fp8E5M2Fnuz},
    ElementType{21, DType::UInt8, TypedField::Int32s, "uint4", 4},
    ElementType{22, DType::UInt8, TypedField::Int32s, "int4", 4, Numbers::Code::TwosComplement},
    ElementType{23, DType::UInt8, TypedField::Int32s, "fp4", 4, Numbers::Code::E2M1},
    ElementType{24, DType::Fp8E8M0},
    ElementType{25, DType::UInt8, TypedField::Int32s, "uint2", 2},
    ElementType{26, DType::UInt8, TypedField::Int32s, "int2", 2, Numbers::Code::TwosComplement},
};

const ElementType* elementTypeWithId(std::int64_t id)
{
    const auto* type = std::ranges::find(kElementTypes, id, &ElementType::id);
    return type == kElementTypes.end() ? nullptr : type;
}

/// Calls `take` with the bytes of the values in a typed field, for one value or a packed run at a time. A varint holds
/// the bits of one value, or one byte of packed codes.
template <class Take>
void visitTypedField(std::string_view message, const ElementType& type, const std::string& subject, const Take& take)
{
    using Wire = protozero::pbf_wire_type;
    const Wire wire = type.field == TypedField::Floats    ? Wire::fixed32
                      : type.field == TypedField::Doubles ? Wire::fixed64
                                                          : Wire::varint;
    const std::size_t width = wire == Wire::varint ? byteWidth(type.dtype) : wire == Wire::fixed32 ? 4 : 8;
    const auto takeNumber = [&](std::uint64_t bits) { take(std::as_bytes(std::span(&bits, 1)).first(width), false); };
    try {
        for (protozero::pbf_reader field(message.data(), message.size());
             field.next(static_cast<std::uint32_t>(type.field));) {
            if (field.wire_type() == wire) {
                takeNumber(wire == Wire::varint    ? field.get_uint64()
                           : wire == Wire::fixed32 ? field.get_fixed32()
                                                   : field.get_fixed64());
            } else if (field.wire_type() != Wire::length_delimited) {
                field.skip();
            } else if (wire == Wire::varint) {
                for (const std::uint64_t bits : field.get_packed_uint64())
                    takeNumber(bits);
            } else {
                const protozero::data_view run = field.get_view();
                take(asBytes({run.data(), run.size()}), true);
            }
        }
    } catch (const protozero::exception&) {
        throw badInput("{} has values that cannot be parsed, so the file is damaged. Download it again.", subject);
    }
}

void checkStoredSize(std::uint64_t stored, std::uint64_t needed, const std::string& subject)
{
    if (stored != needed)
        throw badInput("{} has {} bytes of values, and its shape needs {}. The file is damaged or was saved without "
                       "weights. Download or export it again.",
                       subject, formatCount(stored), formatCount(needed));
}

/// Returns the values of a typed field, which stay in place if they are one packed run of floats.
TensorData typedValues(const SharedBytes& message, const ElementType& type, const TensorData& layout,
                       const std::string& subject)
{
    const std::uint64_t needed = layout.byteCount();
    std::uint64_t size = 0;
    std::optional<Bytes> whole;
    visitTypedField(asText(message.bytes), type, subject, [&](Bytes bytes, bool isInFile) {
        size += bytes.size();
        whole = isInFile && bytes.size() == needed ? bytes : whole;
    });
    checkStoredSize(size, needed, subject);
    if (whole)
        return TensorData::within(SharedBytes{*whole, message.owner}, layout.dtype, layout.shape, {}, 0, subject);
    releasePages(message.bytes);

    const auto decode = [message, &type, needed, subject](const ByteSink& consume) {
        std::vector<std::byte> piece;
        std::uint64_t done = 0;
        visitTypedField(asText(message.bytes), type, subject, [&](Bytes bytes, bool /*isInFile*/) {
            if ((done += bytes.size()) > needed)
                checkStoredSize(done, needed, subject);
            for (const std::byte byte : bytes) {
                piece.push_back(byte);
                if (piece.size() == kPieceBytes) {
                    consume(piece);
                    piece.clear();
                }
            }
        });
        checkStoredSize(done, needed, subject);
        if (!piece.empty())
            consume(piece);
        releasePages(message.bytes);
    };
    return TensorData::decoded(decode, layout.dtype, layout.shape, subject);
}

std::uint64_t externalNumber(std::string_view text, std::uint64_t otherwise, const std::string& subject)
{
    std::int64_t number = 0;
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (!text.empty() && (failure != std::errc() || end != text.data() + text.size() || number < 0))
        throw badInput("{} has '{}' as the offset or length of its external data, so the file is damaged. Export it "
                       "again.",
                       subject, text.substr(0, 40));
    return text.empty() ? otherwise : static_cast<std::uint64_t>(number);
}

} // namespace

std::optional<DType> dtypeWithId(std::int64_t type)
{
    const ElementType* element = elementTypeWithId(type);
    return element && element->bits == 0 ? std::optional(element->dtype) : std::nullopt;
}

std::optional<StoredValues> ValueLocator::valuesOf(const Tensor& tensor)
{
    const ElementType* type = elementTypeWithId(tensor.type);
    if (!type)
        return std::nullopt;
    const std::string subject = fmt::format("{}: tensor '{}'", m_model->path().string(), tensor.name);
    TensorData data = TensorData::decoded({}, type->dtype, tensor.shape, subject);
    if (type->bits > 0)
        data = TensorData::decoded({}, type->dtype, {static_cast<std::int64_t>(packedBytes(data.count(), type->bits))},
                                   subject);

    if (tensor.isExternal || tensor.raw) {
        const SharedBytes stored = tensor.isExternal ? externalBytes(tensor, data.byteCount(), subject)
                                                     : SharedBytes{asBytes(tensor.raw.value_or("")), m_model};
        checkStoredSize(stored.bytes.size(), data.byteCount(), subject);
        data = TensorData::within(stored, data.dtype, data.shape, {}, 0, subject);
    } else {
        data = typedValues({asBytes(tensor.message), m_model}, *type, data, subject);
    }
    return StoredValues{type->bits > 0 ? type->packedName : dtypeName(type->dtype), tensor.shape,
                        Numbers{std::move(data), type->bits, type->code}};
}

SharedBytes ValueLocator::externalBytes(const Tensor& tensor, std::uint64_t size, const std::string& subject)
{
    const std::filesystem::path location(tensor.location);
    if (!staysWithinFolder(location) || tensor.location.find('\0') != std::string_view::npos)
        throw badInput("{} has its external data in '{}', which is no file within the model's folder. Save the model "
                       "with its data beside it.",
                       subject, tensor.location);
    std::shared_ptr<const MappedFile>& file = m_files[location.lexically_normal()];
    if (!file) {
        const std::filesystem::path path = m_model->path().parent_path() / location.lexically_normal();
        if (std::error_code ignored; !std::filesystem::exists(std::filesystem::symlink_status(path, ignored)))
            throw badInput("{} is incomplete: it keeps weights in {}, which is missing. Download it into that folder.",
                           m_model->path().string(), tensor.location);
        // In the hub's cache, the model and its data are both links into another folder.
        const auto liesIn = [target = std::filesystem::weakly_canonical(std::filesystem::absolute(path))](
                                const std::filesystem::path& folder) {
            return staysWithinFolder(target.lexically_relative(folder));
        };
        if (!liesIn(std::filesystem::canonical(std::filesystem::absolute(m_model->path()).parent_path())) &&
            !liesIn(std::filesystem::canonical(m_model->path()).parent_path()))
            throw badInput("{} has its external data in '{}', which links out of the model's folder. Copy the data "
                           "there.",
                           subject, tensor.location);
        file = std::make_shared<const MappedFile>(path);
    }
    const std::uint64_t offset = externalNumber(tensor.offset, 0, subject);
    const std::uint64_t length = externalNumber(tensor.length, size, subject);
    if (offset + length > file->bytes().size())
        throw badInput("{} is incomplete: it has {}, and tensor '{}' of {} ends at {}. Download it again.",
                       file->path().string(), formatBytes(file->bytes().size()), tensor.name,
                       m_model->path().filename().string(), formatBytes(offset + length));
    return {file->bytes().subspan(offset, length), file};
}

std::vector<std::shared_ptr<const MappedFile>> ValueLocator::externalFiles() const
{
    std::vector<std::shared_ptr<const MappedFile>> files;
    for (const auto& [location, file] : m_files)
        files.push_back(file);
    return files;
}

} // namespace halfwise::onnx
