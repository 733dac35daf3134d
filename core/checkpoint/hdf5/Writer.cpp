#include "core/checkpoint/hdf5/Hdf5.h"

#include "core/checkpoint/hdf5/Datasets.h"

#include <algorithm>
#include <set>

namespace halfwise {
namespace {

using namespace hdf5;

/// A dot starts a group, except where the part before it is empty or is a tensor itself.
std::vector<std::string> linksTo(const std::string& key, const std::set<std::string_view>& keys)
{
    std::vector<std::string> links(1);
    for (std::size_t at = 0; at < key.size(); ++at) {
        const bool endsGroup = key[at] == '.' && at + 1 < key.size() &&
                               links.back().find_first_not_of('.') != std::string::npos &&
                               !keys.contains(std::string_view(key).substr(0, at));
        if (endsGroup)
            links.emplace_back();
        else
            links.back() += key[at] == '/' || key[at] == '\0' ? '_' : key[at];
    }
    if (links.back().empty() || links.back() == ".")
        links.back() += '_';
    return links;
}

Id orderedProperties(hid_t kind)
{
    Id properties(H5Pcreate(kind));
    H5Pset_link_creation_order(properties, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED);
    return properties;
}

void writeTensors(const File& file, Conversion& conversion)
{
    const std::vector<ExportedTensor>& tensors = conversion.tensors();
    std::set<std::string_view> keys;
    for (const ExportedTensor& tensor : tensors)
        keys.insert(tensor.key);
    const Id utf8 = utf8Links(file);
    const Id groups = orderedProperties(H5P_GROUP_CREATE);
    const Id creation = file.own(H5Pcreate(H5P_DATASET_CREATE));
    file.check(H5Pset_obj_track_times(creation, false));

    const std::vector<std::size_t> firsts = conversion.firstOfTies();
    std::vector<std::string> plainPaths(tensors.size()); // of those that another name can link to
    for (std::size_t index = 0; index < tensors.size(); ++index) {
        const ExportedTensor& tensor = tensors[index];
        std::vector<std::string> links = linksTo(tensor.key, keys);
        std::string path;
        for (std::size_t level = 0; level + 1 < links.size(); ++level) {
            path += '/' + links[level];
            if (file.check(H5Lexists(file, path.c_str(), H5P_DEFAULT)) == 0)
                file.own(H5Gcreate2(file, path.c_str(), utf8, groups, H5P_DEFAULT));
        }
        for (path += '/' + links.back(); file.check(H5Lexists(file, path.c_str(), H5P_DEFAULT)) > 0;)
            path += '_';
        std::string readsAs = path.substr(1);
        std::replace(readsAs.begin(), readsAs.end(), '/', '.');

        if (const std::string& first = plainPaths[firsts[index]]; !first.empty() && readsAs == tensor.key) {
            file.check(H5Lcreate_hard(file, first.c_str(), file, path.c_str(), utf8, H5P_DEFAULT));
            continue;
        }
        const std::vector<hsize_t> shape(tensor.stored->data.shape.begin(), tensor.stored->data.shape.end());
        const Id space = file.own(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
        const Id dataset = writeDataset(file, file, path, space, creation, conversion, tensor);
        if (readsAs == tensor.key)
            plainPaths[index] = path;
        else
            file.setTextAttribute(dataset, kNameAttribute, tensor.key);
    }
}

} // namespace

void writeHdf5(Conversion& conversion, AtomicFile& output)
{
    const auto held = lock();
    File file(output, orderedProperties(H5P_FILE_CREATE));
    writeTensors(file, conversion);
    for (const auto& [key, text] : conversion.metadata)
        file.setTextAttribute(file, key, text);
    file.finish();
}

} // namespace halfwise
