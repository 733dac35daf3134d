#include "core/checkpoint/hdf5/Copy.h"

#include "core/base/AtomicFile.h"
#include "core/base/Text.h"
#include "core/numeric/Convert.h"

#include <cstring>
#include <set>

namespace halfwise::hdf5 {
namespace {

/// Copies the settings that make a group keep its links and attributes in the order of their creation.
void copyOrders(const File& source, hid_t group, hid_t creation)
{
    const Id old = source.own(H5Gget_create_plist(group));
    unsigned order = 0;
    source.check(H5Pget_link_creation_order(old, &order));
    source.check(H5Pset_link_creation_order(creation, order));
    source.check(H5Pget_attr_creation_order(old, &order));
    source.check(H5Pset_attr_creation_order(creation, order));
}

/// Copies a file's objects first and their attributes second, since an attribute may refer to any object.
class Copier
{
public:
    Copier(const File& source, const File& copy, const TensorAddresses& tensors, Conversion& conversion)
        : m_source(source), m_copy(copy), m_tensors(tensors), m_conversion(conversion)
    {
    }

    void run()
    {
        const Id from = m_source.own(H5Gopen2(m_source, "/", H5P_DEFAULT));
        const Id to = m_copy.own(H5Gopen2(m_copy, "/", H5P_DEFAULT));
        const hobj_ref_t root = m_source.addressOf(from);
        m_copies[root] = m_copy.addressOf(to);
        copyLinks(from, to);
        for (const auto& [original, copy] : m_copies) {
            m_conversion.advance(0);
            const Id before = open(m_source, original);
            const Id after = open(m_copy, copy);
            for (const std::string& name : m_source.attributesOf(before)) {
                if (!(original == root && isOwnMetadata(name)) &&
                    !(name == kDTypeAttribute && m_renamed.contains(original)))
                    copyAttribute(before, after, name);
            }
            if (H5Iget_type(before) == H5I_DATASET)
                copyReferences(before, after);
        }
        for (const auto& [key, text] : m_conversion.metadata)
            m_copy.setTextAttribute(to, key, text);
        if (m_lostRegions)
            m_conversion.leftOut.emplace_back("references to regions of datasets");
    }

private:
    static Id open(const File& file, hobj_ref_t address)
    {
        return file.own(H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &address));
    }

    void copyLinks(hid_t from, hid_t to)
    {
        const Id utf8 = utf8Links(m_copy);
        for (const std::string& link : m_source.linksOf(from)) {
            m_conversion.advance(0);
            H5L_info_t info = {};
            m_source.check(H5Lget_info(from, link.c_str(), &info, H5P_DEFAULT));
            if (info.type == H5L_TYPE_HARD) {
                copyObject(from, to, link);
                continue;
            }
            std::string target(info.u.val_size, '\0');
            m_source.check(H5Lget_val(from, link.c_str(), target.data(), target.size(), H5P_DEFAULT));
            m_copy.check(
                info.type == H5L_TYPE_SOFT
                    ? H5Lcreate_soft(target.c_str(), to, link.c_str(), utf8, H5P_DEFAULT)
                    : H5Lcreate_ud(to, link.c_str(), info.type, target.data(), target.size(), utf8, H5P_DEFAULT));
        }
    }

    void copyObject(hid_t from, hid_t to, const std::string& link)
    {
        const Id object = m_source.own(H5Oopen(from, link.c_str(), H5P_DEFAULT));
        const hobj_ref_t address = m_source.addressOf(object);
        const Id utf8 = utf8Links(m_copy);
        if (const auto known = m_copies.find(address); known != m_copies.end()) {
            m_copy.check(H5Olink(open(m_copy, known->second), to, link.c_str(), utf8, H5P_DEFAULT));
            return;
        }
        if (H5Iget_type(object) == H5I_GROUP) {
            const Id creation = m_copy.own(H5Pcreate(H5P_GROUP_CREATE));
            copyOrders(m_source, object, creation);
            const Id group = m_copy.own(H5Gcreate2(to, link.c_str(), utf8, creation, H5P_DEFAULT));
            m_copies[address] = m_copy.addressOf(group);
            copyLinks(object, group);
            return;
        }

        const auto index = m_tensors.find(address);
        const ExportedTensor* tensor = index == m_tensors.end() ? nullptr : &m_conversion.tensors().at(index->second);
        if (tensor && tensor->dtype != tensor->stored->data.dtype) {
            const Id space = m_source.own(H5Dget_space(object));
            writeDataset(m_copy, to, link, space, creationFor(object, *tensor), m_conversion, *tensor);
            renameDType(object, address, to, link, *tensor);
        } else {
            const Id options = m_copy.own(H5Pcreate(H5P_OBJECT_COPY));
            m_copy.check(H5Pset_copy_object(options, H5O_COPY_WITHOUT_ATTR_FLAG));
            const herr_t status = H5Ocopy(from, link.c_str(), to, link.c_str(), options, utf8);
            m_source.check(0);
            m_copy.check(status);
            m_conversion.advance(tensor ? tensor->byteCount() : 0);
        }
        m_copies[address] = m_copy.addressOf(m_copy.own(H5Oopen(to, link.c_str(), H5P_DEFAULT)));
    }

    /// An attribute that named the old dtype would now make Keras misread the values.
    void renameDType(hid_t original, hobj_ref_t address, hid_t parent, const std::string& link,
                     const ExportedTensor& tensor)
    {
        const bool namedOld = m_source.textAttribute(original, kDTypeAttribute) == torchName(tensor.stored->data.dtype);
        if (namedOld || tensor.dtype == DType::Bf16)
            m_renamed.insert(address);
        if (namedOld && tensor.dtype != DType::Bf16 && tensor.stored->data.dtype != DType::Bf16)
            m_copy.setTextAttribute(m_copy.own(H5Oopen(parent, link.c_str(), H5P_DEFAULT)), kDTypeAttribute,
                                    std::string(torchName(tensor.dtype)));
    }

    /// The dataset's own properties, without those that hold only for its old type.
    Id creationFor(hid_t dataset, const ExportedTensor& tensor) const
    {
        constexpr std::uint64_t kLargestCompact = 60'000;
        const Id old = m_source.own(H5Dget_create_plist(dataset));
        Id creation = m_copy.own(H5Pcopy(old));
        if (H5Pget_layout(old) == H5D_COMPACT && tensor.byteCount() > kLargestCompact)
            m_copy.check(H5Pset_layout(creation, H5D_CONTIGUOUS));
        for (const H5Z_filter_t filter : filtersOf(m_source, old)) {
            if (filter == H5Z_FILTER_DEFLATE || filter == H5Z_FILTER_SHUFFLE || filter == H5Z_FILTER_FLETCHER32 ||
                filter == kLzfFilter)
                continue;
            m_copy.check(H5Premove_filter(creation, filter));
            m_conversion.notes.push_back(
                fmt::format("HDF5's filter number {} is left out where the dtype has changed.", filter));
        }

        H5D_fill_value_t fill = H5D_FILL_VALUE_UNDEFINED;
        if (m_source.check(H5Pfill_value_defined(old, &fill)); fill == H5D_FILL_VALUE_USER_DEFINED) {
            std::uint64_t before = 0;
            std::uint64_t after = 0;
            m_source.check(H5Pget_fill_value(old, memoryTypeOf(m_source, dataset), &before));
            convertValues(tensor.stored->data.dtype, &before, tensor.dtype, &after, 1);
            m_copy.check(H5Pset_fill_value(creation, typeFor(m_copy, tensor.dtype, tensor.key), &after));
        }
        return creation;
    }

    void copyAttribute(hid_t from, hid_t to, const std::string& name)
    {
        const Id attribute = m_source.own(H5Aopen(from, name.c_str(), H5P_DEFAULT));
        const Id type = m_source.own(H5Tcopy(m_source.own(H5Aget_type(attribute))));
        const Id space = m_source.own(H5Aget_space(attribute));
        const Id creation = m_source.own(H5Aget_create_plist(attribute));
        const Id copy = m_copy.own(H5Acreate2(to, name.c_str(), type, space, creation, H5P_DEFAULT));
        transfer(
            type, space, [&](void* values) { return H5Aread(attribute, type, values); },
            [&](const void* values) { return H5Awrite(copy, type, values); });
    }

    /// Restores a dataset's object references, which the library's copy has set to null.
    void copyReferences(hid_t from, hid_t to)
    {
        const Id type = m_source.own(H5Tcopy(m_source.own(H5Dget_type(from))));
        const Id creation = m_source.own(H5Dget_create_plist(from));
        if (H5Tdetect_class(type, H5T_REFERENCE) > 0 && isInsideFile(creation))
            transfer(
                type, m_source.own(H5Dget_space(from)),
                [&](void* values) { return H5Dread(from, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values); },
                [&](const void* values) { return H5Dwrite(to, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values); });
    }

    void transfer(hid_t type, hid_t space, const std::function<herr_t(void*)>& read,
                  const std::function<herr_t(const void*)>& write)
    {
        constexpr std::size_t kLargest = std::size_t{1} << 30U;
        const auto count = static_cast<std::size_t>(m_source.check(H5Sget_simple_extent_npoints(space)));
        if (count == 0)
            return;
        if (H5Tget_size(type) > kLargest / count)
            throw badInput("{} has an attribute or a list of references over {}. Export it in another format.",
                           m_source.name(), formatBytes(kLargest));
        std::vector<std::byte> values(count * H5Tget_size(type));
        m_source.check(read(values.data()));
        redirect(type, values.data(), count);
        const herr_t status = write(values.data());
        const auto reclaim = [&](std::byte* all) { H5Dvlen_reclaim(type, space, H5P_DEFAULT, all); };
        const std::unique_ptr<std::byte, decltype(reclaim)> reclaiming(values.data(), reclaim);
        m_copy.check(status);
    }

    /// Makes each reference among the values point to the copy of its object.
    void redirect(hid_t type, std::byte* values, std::size_t count)
    {
        if (H5Tdetect_class(type, H5T_REFERENCE) <= 0)
            return;
        const H5T_class_t kind = H5Tget_class(type);
        const std::size_t width = H5Tget_size(type);
        for (std::byte* value = values; value < values + count * width; value += width) {
            if (kind == H5T_COMPOUND) {
                for (unsigned member = 0; static_cast<int>(member) < H5Tget_nmembers(type); ++member)
                    redirect(Id(H5Tget_member_type(type, member)), value + H5Tget_member_offset(type, member), 1);
            } else if (kind == H5T_VLEN) {
                hvl_t list = {};
                std::memcpy(&list, value, sizeof list);
                redirect(Id(H5Tget_super(type)), static_cast<std::byte*>(list.p), list.len);
            } else if (kind == H5T_ARRAY) {
                const Id element(H5Tget_super(type));
                redirect(element, value, width / H5Tget_size(element));
            } else if (H5Tequal(type, H5T_STD_REF_OBJ) > 0) {
                hobj_ref_t address = 0;
                std::memcpy(&address, value, sizeof address);
                address = m_copies.contains(address) ? m_copies.at(address) : 0;
                std::memcpy(value, &address, sizeof address);
            } else {
                std::memset(value, 0, width);
                m_lostRegions = true;
            }
        }
    }

    const File& m_source;
    const File& m_copy;
    const TensorAddresses& m_tensors;
    Conversion& m_conversion;
    std::map<hobj_ref_t, hobj_ref_t> m_copies;
    std::set<hobj_ref_t> m_renamed; ///< datasets whose dtype attribute is not copied
    bool m_lostRegions = false;
};

} // namespace

void copyFile(const File& source, const TensorAddresses& tensors, Conversion& conversion, AtomicFile& output)
{
    const auto held = lock();
    const Id creation = source.own(H5Pcreate(H5P_FILE_CREATE));
    copyOrders(source, source.own(H5Gopen2(source, "/", H5P_DEFAULT)), creation);
    hsize_t preamble = 0; // the bytes before the HDF5 part, in which MATLAB describes its files
    source.check(H5Pget_userblock(source.own(H5Fget_create_plist(source)), &preamble));
    source.check(H5Pset_userblock(creation, preamble));

    File copy(output, creation);
    Copier(source, copy, tensors, conversion).run();
    copy.finish();
    output.writeAt(0, source.content().bytes.first(preamble));

    const auto isBf16 = [](const ExportedTensor& tensor) { return tensor.dtype == DType::Bf16; };
    if (isOlderKerasFile(source) && std::any_of(conversion.tensors().begin(), conversion.tensors().end(), isBf16))
        conversion.notes.emplace_back(
            "Keras cannot load bf16 from this older kind of .h5 file. For Keras, choose another dtype, or "
            "convert a .keras or a .weights.h5 file.");
}

} // namespace halfwise::hdf5
