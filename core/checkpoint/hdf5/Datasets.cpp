#include "core/checkpoint/hdf5/Datasets.h"

#include <algorithm>
#include <bit>

namespace halfwise::hdf5 {
namespace {

/// The dtypes that HDF5 stores as opaque bytes, under the names that ml_dtypes gives them.
const std::map<std::string, DType> kOpaqueNames{{"bfloat16", DType::Bf16},
                                                {"float8_e4m3fn", DType::Fp8E4M3},
                                                {"float8_e5m2", DType::Fp8E5M2},
                                                {"float8_e4m3fnuz", DType::Fp8E4M3Fnuz},
                                                {"float8_e5m2fnuz", DType::Fp8E5M2Fnuz},
                                                {"float8_e8m0fnu", DType::Fp8E8M0}};

std::optional<DType> floatDType(hid_t type)
{
    static const std::map<std::array<std::size_t, 3>, DType> byLayout{
        {{2, 5, 10}, DType::Fp16}, {{2, 8, 7}, DType::Bf16}, {{4, 8, 23}, DType::Fp32}, {{8, 11, 52}, DType::Fp64}};
    std::array<std::size_t, 3> layout{H5Tget_size(type)}; // bytes, exponent bits, mantissa bits
    if (H5Tget_class(type) != H5T_FLOAT || H5Tget_fields(type, nullptr, nullptr, &layout[1], nullptr, &layout[2]) < 0)
        return std::nullopt;
    const auto found = byLayout.find(layout);
    return found == byLayout.end() ? std::nullopt : std::optional(found->second);
}

std::optional<DType> integerDType(hid_t type)
{
    const std::size_t width = H5Tget_size(type);
    if (!std::has_single_bit(width) || width > 8 || H5Tget_precision(type) != 8 * width)
        return std::nullopt;
    return dtypeFromName(fmt::format("{}int{}", H5Tget_sign(type) == H5T_SGN_NONE ? "u" : "", 8 * width));
}

std::optional<DType> complexDType(hid_t type)
{
    if (H5Tget_nmembers(type) != 2 || H5Tget_member_index(type, "r") != 0 || H5Tget_member_index(type, "i") != 1)
        return std::nullopt;
    const std::optional<DType> part = floatDType(Id(H5Tget_member_type(type, 0)));
    if (!part || part == DType::Bf16 || part != floatDType(Id(H5Tget_member_type(type, 1))) ||
        H5Tget_size(type) != 2 * byteWidth(*part) || H5Tget_member_offset(type, 0) != 0)
        return std::nullopt;
    return part == DType::Fp16 ? DType::Complex32 : part == DType::Fp32 ? DType::Complex64 : DType::Complex128;
}

/// The next block of whole rows, or of part of a row, in row-major order.
struct Slab {
    Id inFile;
    Id inMemory;
    std::size_t bytes = 0;

    /// `done` is the number of values before the slab, and `limit` the most values that it may hold.
    Slab(const File& file, hid_t dataset, const std::vector<std::int64_t>& shape, std::size_t width, std::uint64_t done,
         std::uint64_t limit)
        : inFile(file.own(H5Dget_space(dataset)))
    {
        std::vector<hsize_t> start(shape.size());
        std::vector<hsize_t> count(shape.size(), 1);
        std::uint64_t values = 1;
        bool isWhole = true;
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            const auto length = static_cast<std::uint64_t>(shape[axis]);
            start[axis] = done % length;
            done /= length;
            if (isWhole)
                count[axis] = std::min<std::uint64_t>(length - start[axis], limit / values);
            isWhole = isWhole && count[axis] == length;
            values *= count[axis];
        }
        if (!shape.empty())
            file.check(H5Sselect_hyperslab(inFile, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
        inMemory = file.own(H5Screate_simple(static_cast<int>(count.size()), count.data(), nullptr));
        bytes = values * width;
    }
};

/// A chunk that several slabs cut across is inflated, or compressed, once for each. So a slab takes whole rows of
/// chunks, as far as memory allows, and the cache holds one chunk at least.
struct Chunking {
    Id access;
    std::uint64_t slabValues;

    Chunking(const File& file, hid_t creation, const std::vector<std::int64_t>& shape, std::size_t width)
        : access(file.own(H5Pcreate(H5P_DATASET_ACCESS))), slabValues(kPieceBytes / width)
    {
        constexpr std::uint64_t kLargestSlabBytes = 8 * kPieceBytes;
        std::array<hsize_t, H5S_MAX_RANK> chunk{};
        if (H5Pget_layout(creation) != H5D_CHUNKED || H5Pget_chunk(creation, chunk.size(), chunk.data()) < 1)
            return;
        std::uint64_t chunkBytes = width * chunk[0];
        std::uint64_t row = std::max<std::uint64_t>(chunk[0], 1);
        for (std::size_t axis = 1; axis < shape.size(); ++axis) {
            chunkBytes *= chunk.at(axis);
            row =
                std::min(row * static_cast<std::uint64_t>(std::clamp<std::int64_t>(shape[axis], 1, kLargestSlabBytes)),
                         kLargestSlabBytes);
        }
        slabValues = std::min(std::max(slabValues / row * row, row), kLargestSlabBytes / width);
        constexpr std::uint64_t kMostChunksInSlab = 16384; // the library takes some kilobytes for each
        if (chunkBytes / width < kLargestSlabBytes / kMostChunksInSlab)
            slabValues = std::min(slabValues, std::max<std::uint64_t>(chunkBytes / width, 1) * kMostChunksInSlab);
        file.check(H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, std::max(kPieceBytes, chunkBytes),
                                      H5D_CHUNK_CACHE_W0_DEFAULT));
    }
};

} // namespace

std::optional<DType> dtypeOf(const File& file, hid_t dataset)
{
    const Id type = file.own(H5Dget_type(dataset));
    switch (H5Tget_class(type)) {
    case H5T_FLOAT: return floatDType(type);
    case H5T_INTEGER: return integerDType(type);
    case H5T_COMPOUND: return complexDType(type);
    case H5T_ENUM: {
        const bool isBool =
            H5Tget_size(type) == 1 && H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "TRUE") >= 0;
        return isBool ? std::optional(DType::Bool) : std::nullopt;
    }
    case H5T_OPAQUE: {
        const std::string name = file.textAttribute(dataset, kDTypeAttribute);
        const auto named = kOpaqueNames.find(name.empty() && isOlderKerasFile(file) ? "bfloat16" : name);
        const bool fits = named != kOpaqueNames.end() && byteWidth(named->second) == H5Tget_size(type);
        return fits ? std::optional(named->second) : std::nullopt;
    }
    default: return std::nullopt;
    }
}

Id memoryTypeOf(const File& file, hid_t dataset)
{
    Id type = file.own(H5Tcopy(file.own(H5Dget_type(dataset))));
    if (H5Tget_size(type) > 1 && H5Tget_class(type) != H5T_OPAQUE)
        file.check(H5Tset_order(type, H5T_ORDER_LE));
    return type;
}

Id typeFor(const File& file, DType dtype, std::string_view name)
{
    const std::map<DType, hid_t> standard{{DType::Fp32, H5T_IEEE_F32LE},  {DType::Fp64, H5T_IEEE_F64LE},
                                          {DType::Int8, H5T_STD_I8LE},    {DType::Int16, H5T_STD_I16LE},
                                          {DType::Int32, H5T_STD_I32LE},  {DType::Int64, H5T_STD_I64LE},
                                          {DType::UInt8, H5T_STD_U8LE},   {DType::UInt16, H5T_STD_U16LE},
                                          {DType::UInt32, H5T_STD_U32LE}, {DType::UInt64, H5T_STD_U64LE}};
    if (standard.contains(dtype))
        return file.own(H5Tcopy(standard.at(dtype)));
    if (!opaqueName(dtype).empty())
        return file.own(H5Tcreate(H5T_OPAQUE, byteWidth(dtype)));
    if (dtype == DType::Fp16) {
        Id type = file.own(H5Tcopy(H5T_IEEE_F32LE));
        file.check(H5Tset_fields(type, 15, 10, 5, 0, 10));
        file.check(H5Tset_size(type, 2));
        file.check(H5Tset_ebias(type, 15));
        return type;
    }
    if (dtype == DType::Bool) {
        Id type = file.own(H5Tenum_create(H5T_STD_I8LE));
        for (const std::int8_t value : {std::int8_t{0}, std::int8_t{1}})
            file.check(H5Tenum_insert(type, value == 0 ? "FALSE" : "TRUE", &value));
        return type;
    }
    if (familyOf(dtype) == DTypeFamily::Minifloat)
        throw badInput("Tensor '{}' is {}, which HDF5 cannot hold. Export it as safetensors.", name, dtypeName(dtype));
    const Id part = typeFor(file,
                            dtype == DType::Complex32   ? DType::Fp16
                            : dtype == DType::Complex64 ? DType::Fp32
                                                        : DType::Fp64,
                            name);
    Id type = file.own(H5Tcreate(H5T_COMPOUND, byteWidth(dtype)));
    file.check(H5Tinsert(type, "r", 0, part));
    file.check(H5Tinsert(type, "i", byteWidth(dtype) / 2, part));
    return type;
}

std::string opaqueName(DType dtype)
{
    const auto found =
        std::find_if(kOpaqueNames.begin(), kOpaqueNames.end(), [&](const auto& row) { return row.second == dtype; });
    return found == kOpaqueNames.end() ? "" : found->first;
}

std::vector<H5Z_filter_t> filtersOf(const File& file, hid_t creation)
{
    std::vector<H5Z_filter_t> filters(static_cast<std::size_t>(file.check(H5Pget_nfilters(creation))));
    for (unsigned index = 0; index < filters.size(); ++index)
        filters[index] = file.check(H5Pget_filter2(creation, index, nullptr, nullptr, nullptr, 0, nullptr, nullptr));
    return filters;
}

std::uint64_t chunkCountOf(hid_t creation, const std::vector<std::int64_t>& shape)
{
    std::array<hsize_t, H5S_MAX_RANK> chunk{};
    if (H5Pget_layout(creation) != H5D_CHUNKED || H5Pget_chunk(creation, chunk.size(), chunk.data()) < 1)
        return 0;
    std::uint64_t count = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const std::uint64_t length = std::max<std::uint64_t>(chunk.at(axis), 1);
        count *= (static_cast<std::uint64_t>(shape[axis]) + length - 1) / length;
    }
    return count;
}

void readDataset(const File& file, hobj_ref_t address, const TensorData& layout, const ByteSink& consume)
{
    auto held = lock();
    const auto open = [&](hid_t access) { return file.own(H5Rdereference2(file, access, H5R_OBJECT, &address)); };
    const std::size_t width = byteWidth(layout.dtype);
    const Id creation = file.own(H5Dget_create_plist(open(H5P_DEFAULT)));
    for (const H5Z_filter_t filter : filtersOf(file, creation)) {
        if (H5Zfilter_avail(filter) <= 0)
            throw badInput("{} is compressed with HDF5's filter number {}, for which no plug-in is installed. Set "
                           "HDF5_PLUGIN_PATH to the folder of one, or save the file with gzip.",
                           file.name(), filter);
    }
    const Chunking chunking(file, creation, layout.shape, width);
    const Id dataset = open(chunking.access);
    const Id type = memoryTypeOf(file, dataset);
    std::vector<std::byte> buffer(std::min(chunking.slabValues, layout.count()) * width);
    for (std::uint64_t done = 0; done < layout.count();) {
        const Slab slab(file, dataset, layout.shape, width, done, chunking.slabValues);
        std::fill(buffer.begin(), buffer.end(), std::byte{0}); // a dataset may leave what was never written undefined
        file.check(H5Dread(dataset, type, slab.inMemory, slab.inFile, H5P_DEFAULT, buffer.data()));
        held.unlock();
        Storage(SharedBytes{Bytes(buffer).first(slab.bytes)}).read(consume);
        held.lock();
        done += slab.bytes / width;
    }
}

Id writeDataset(const File& file, hid_t parent, const std::string& link, hid_t space, hid_t creation,
                Conversion& conversion, const ExportedTensor& tensor)
{
    const Id type = typeFor(file, tensor.dtype, tensor.key);
    const std::size_t width = byteWidth(tensor.dtype);
    const Chunking chunking(file, creation, tensor.stored->data.shape, width);
    Id dataset = file.own(H5Dcreate2(parent, link.c_str(), type, space, utf8Links(file), creation, chunking.access));
    if (const std::string name = opaqueName(tensor.dtype); !name.empty())
        file.setTextAttribute(dataset, kDTypeAttribute, name);

    std::optional<Slab> slab;
    std::vector<std::byte> buffer;
    buffer.reserve(std::min(chunking.slabValues * width, tensor.byteCount()));
    std::uint64_t done = 0;
    conversion.produce(tensor, [&](Bytes piece) {
        while (!piece.empty()) {
            if (!slab)
                slab.emplace(file, dataset, tensor.stored->data.shape, width, done, chunking.slabValues);
            const Bytes taken = piece.first(std::min(piece.size(), slab->bytes - buffer.size()));
            buffer.insert(buffer.end(), taken.begin(), taken.end());
            piece = piece.subspan(taken.size());
            if (buffer.size() == slab->bytes) {
                file.check(H5Dwrite(dataset, type, slab->inMemory, slab->inFile, H5P_DEFAULT, buffer.data()));
                done += buffer.size() / width;
                buffer.clear();
                slab.reset();
            }
        }
    });
    return dataset;
}

Id utf8Links(const File& file)
{
    Id properties = file.own(H5Pcreate(H5P_LINK_CREATE));
    file.check(H5Pset_char_encoding(properties, H5T_CSET_UTF8));
    return properties;
}

} // namespace halfwise::hdf5
