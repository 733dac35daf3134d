#include "core/report/record/Columns.h"

#include "core/base/Error.h"

#include <numeric>

namespace halfwise {
namespace {

using hdf5::Id;

/// Large enough to compress well, and small enough that reading one step is quick.
constexpr hsize_t kChunkBytes = 32768;

template <class T>
hid_t typeOf()
{
    return std::is_same_v<T, double>          ? H5T_NATIVE_DOUBLE
           : std::is_same_v<T, std::int64_t>  ? H5T_NATIVE_INT64
           : std::is_same_v<T, std::uint64_t> ? H5T_NATIVE_UINT64
                                              : H5T_NATIVE_UINT8;
}

Columns::Shape withRows(hsize_t rows, Columns::Shape row)
{
    row.insert(row.begin(), rows);
    return row;
}

hsize_t countOf(const Columns::Shape& shape)
{
    return std::accumulate(shape.begin(), shape.end(), hsize_t{1}, std::multiplies());
}

} // namespace

hid_t Columns::open(const std::string& name)
{
    if (const auto known = m_datasets.find(name); known != m_datasets.end())
        return known->second;
    for (std::size_t end = 0; end != std::string::npos;) {
        end = name.find('/', end + 1);
        H5L_info_t link = {};
        if (H5Lget_info(m_file, name.substr(0, end).c_str(), &link, H5P_DEFAULT) < 0 || link.type != H5L_TYPE_HARD)
            return -1;
    }
    Id dataset = m_file.own(H5Dopen2(m_file, name.c_str(), H5P_DEFAULT));
    const Id creation = m_file.own(H5Dget_create_plist(dataset));
    if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) // nothing outside is opened
        return -1;
    return m_datasets[name] = std::move(dataset);
}

Id Columns::create(const std::string& name, hid_t type, hid_t space, hid_t creation) const
{
    const Id links = m_file.own(H5Pcreate(H5P_LINK_CREATE));
    m_file.check(H5Pset_create_intermediate_group(links, 1));
    // The one chunk that is being filled is all that needs to stay in memory.
    const Id access = m_file.own(H5Pcreate(H5P_DATASET_ACCESS));
    m_file.check(H5Pset_chunk_cache(access, 3, kChunkBytes, 1));
    return m_file.own(H5Dcreate2(m_file, name.c_str(), type, space, links, creation, access));
}

Columns::Shape Columns::shapeOf(hid_t dataset) const
{
    const Id space = m_file.own(H5Dget_space(dataset));
    Shape shape(static_cast<std::size_t>(m_file.check(H5Sget_simple_extent_ndims(space))));
    m_file.check(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
    return shape;
}

std::pair<Id, Id> Columns::select(hid_t dataset, std::size_t first, std::size_t rows, const Shape& row) const
{
    const Shape start = withRows(first, Shape(row.size()));
    const Shape shape = withRows(rows, row);
    Id within = m_file.own(H5Dget_space(dataset));
    m_file.check(H5Sselect_hyperslab(within, H5S_SELECT_SET, start.data(), nullptr, shape.data(), nullptr));
    return {std::move(within), m_file.own(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr))};
}

std::size_t Columns::length(const std::string& name)
{
    const hid_t dataset = open(name);
    const Shape shape = dataset < 0 ? Shape() : shapeOf(dataset);
    return shape.empty() ? 0 : shape[0];
}

template <class T>
void Columns::append(const std::string& name, const std::vector<T>& values, const Shape& row)
{
    if (!m_datasets.contains(name)) {
        const auto rank = static_cast<int>(row.size() + 1);
        const Id space =
            m_file.own(H5Screate_simple(rank, withRows(0, row).data(), withRows(H5S_UNLIMITED, row).data()));
        const Id creation = m_file.own(H5Pcreate(H5P_DATASET_CREATE));
        const hsize_t chunkRows = std::max<hsize_t>(1, kChunkBytes / sizeof(T) / countOf(row));
        m_file.check(H5Pset_chunk(creation, rank, withRows(chunkRows, row).data()));
        m_file.check(H5Pset_deflate(creation, 1));
        m_file.check(H5Pset_fletcher32(creation));
        m_datasets[name] = create(name, typeOf<T>(), space, creation);
    }
    const hid_t dataset = m_datasets[name];
    const std::size_t first = length(name);
    const std::size_t rows = values.size() / countOf(row);
    m_file.check(H5Dset_extent(dataset, withRows(first + rows, row).data()));
    if (std::ranges::all_of(values, [](T value) { return value == 0; })) // what is not written reads as zero
        return;
    const auto [within, alone] = select(dataset, first, rows, row);
    m_file.check(H5Dwrite(dataset, typeOf<T>(), alone, within, H5P_DEFAULT, values.data()));
}

template <class T>
std::vector<T> Columns::read(const std::string& name, std::size_t first, std::size_t rows, const Shape& row)
{
    const std::size_t present = length(name);
    if (present < first + rows || shapeOf(open(name)) != withRows(present, row))
        throw badInput("{} is damaged: its dataset {} is missing or has the wrong shape. Record the run again.",
                       m_file.name(), name);
    std::vector<T> values(rows * countOf(row));
    const auto [within, alone] = select(open(name), first, rows, row);
    m_file.check(H5Dread(open(name), typeOf<T>(), alone, within, H5P_DEFAULT, values.data()));
    return values;
}

void Columns::writeTexts(const std::string& name, const std::vector<std::string>& texts)
{
    std::vector<const char*> pointers;
    std::transform(texts.begin(), texts.end(), std::back_inserter(pointers), std::mem_fn(&std::string::c_str));
    const hsize_t count = texts.size();
    const Id type = m_file.textType();
    const Id dataset = create(name, type, m_file.own(H5Screate_simple(1, &count, nullptr)), H5P_DEFAULT);
    m_file.check(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<const void*>(pointers.data())));
}

#define HALFWISE_COLUMNS_OF(T)                                                                                         \
    template void Columns::append(const std::string&, const std::vector<T>&, const Shape&);                            \
    template std::vector<T> Columns::read(const std::string&, std::size_t, std::size_t, const Shape&);
HALFWISE_COLUMNS_OF(double)
HALFWISE_COLUMNS_OF(std::int64_t)
HALFWISE_COLUMNS_OF(std::uint64_t)
HALFWISE_COLUMNS_OF(std::uint8_t)
#undef HALFWISE_COLUMNS_OF

} // namespace halfwise
