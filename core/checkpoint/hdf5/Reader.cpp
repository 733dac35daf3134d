#include "core/checkpoint/hdf5/Hdf5.h"

#include "core/base/CrashCheck.h"
#include "core/base/Text.h"
#include "core/checkpoint/Limits.h"
#include "core/checkpoint/hdf5/Copy.h"
#include "core/checkpoint/zip/ZipArchive.h"
#include "core/checkpoint/zip/ZipWriter.h"

#include <set>

namespace halfwise {
namespace {

using namespace hdf5;

const std::string kKerasWeights = "model.weights.h5";

class Reader
{
public:
    explicit Reader(std::shared_ptr<const File> file) : m_file(std::move(file)) {}

    Checkpoint run()
    {
        const auto held = lock();
        const Id root = m_file->own(H5Gopen2(*m_file, "/", H5P_DEFAULT));
        m_groups.insert(m_file->addressOf(root));
        for (const std::string& name : m_file->attributesOf(root)) {
            if (isOwnMetadata(name))
                m_checkpoint.metadata[name] = m_file->textAttribute(root, name);
        }
        noteAttributes(root, false);
        readGroup(root, "", 0);

        if (!m_attributes.empty())
            m_checkpoint.otherContent.insert(m_checkpoint.otherContent.begin(),
                                             fmt::format("the attributes ({})", listing(m_attributes, 4)));
        if (!m_elsewhere.empty())
            m_checkpoint.notes.push_back(
                fmt::format("What lies in other files is not opened: {}.", listing(m_elsewhere, 3)));
        m_checkpoint.rewrite = [file = m_file, tensors = std::move(m_tensors)](Conversion& conversion,
                                                                               AtomicFile& output) {
            copyFile(*file, tensors, conversion, output);
        };
        return std::move(m_checkpoint);
    }

private:
    void readGroup(hid_t group, const std::string& prefix, int depth)
    {
        if (depth > kMaxNesting)
            throw badInput("{} has groups over {} levels deep, which is more than Halfwise reads.", m_file->name(),
                           kMaxNesting);
        for (const std::string& link : m_file->linksOf(group)) {
            const std::string name = prefix + link;
            if ((m_nameBytes += name.size()) > kMaxNameBytes)
                throw badInput("{} holds over {} of names, which is more than Halfwise opens.", m_file->name(),
                               formatBytes(kMaxNameBytes));
            H5L_info_t info = {};
            m_file->check(H5Lget_info(group, link.c_str(), &info, H5P_DEFAULT));
            if (info.type != H5L_TYPE_HARD) {
                m_checkpoint.otherContent.push_back("the link " + name);
                if (info.type != H5L_TYPE_SOFT)
                    m_elsewhere.push_back(name);
                continue;
            }
            const Id object = m_file->own(H5Oopen(group, link.c_str(), H5P_DEFAULT));
            const hobj_ref_t address = m_file->addressOf(object);
            if (H5Iget_type(object) == H5I_GROUP && m_groups.insert(address).second) {
                noteAttributes(object, false);
                readGroup(object, name + '.', depth + 1);
            } else if (H5Iget_type(object) != H5I_DATASET || !readTensor(object, address, name)) {
                m_checkpoint.otherContent.push_back(name);
            }
        }
    }

    bool readTensor(hid_t dataset, hobj_ref_t address, const std::string& path)
    {
        const Id creation = m_file->own(H5Dget_create_plist(dataset));
        if (!isInsideFile(creation)) { // even the shape of a virtual dataset would open its sources
            m_elsewhere.push_back(path);
            return false;
        }
        const std::optional<DType> dtype = dtypeOf(*m_file, dataset);
        const Id space = m_file->own(H5Dget_space(dataset));
        if (!dtype || H5Sget_simple_extent_type(space) == H5S_NULL)
            return false;
        std::vector<hsize_t> lengths(static_cast<std::size_t>(m_file->check(H5Sget_simple_extent_ndims(space))));
        m_file->check(H5Sget_simple_extent_dims(space, lengths.data(), nullptr));

        const std::string ownName = m_file->textAttribute(dataset, kNameAttribute);
        StoredTensor tensor{ownName.empty() ? path : ownName};
        const std::string subject = fmt::format("{}: dataset '{}'", m_file->name(), path);
        tensor.data = TensorData::decoded({}, *dtype, {lengths.begin(), lengths.end()}, subject);
        const Storage whole = m_file->content();
        const std::uint64_t storedBytes = std::min<std::uint64_t>(H5Dget_storage_size(dataset), whole.size);
        checkExpansion(tensor.data.byteCount(), storedBytes, subject);
        const haddr_t offset = storedBytes > 0 ? H5Dget_offset(dataset) : HADDR_UNDEF;
        const bool isAsStored = H5Tequal(m_file->own(H5Dget_type(dataset)), memoryTypeOf(*m_file, dataset)) > 0;
        if (H5Pget_layout(creation) == H5D_CONTIGUOUS && isAsStored && offset <= whole.size)
            tensor.data =
                TensorData::within(whole.part(offset, whole.size - offset), *dtype, tensor.data.shape, {}, 0, subject);
        else
            tensor.data.decode = [file = m_file, address, layout = tensor.data](const ByteSink& consume) {
                readDataset(*file, address, layout, consume);
            };

        if (const auto [first, isNew] = m_tensors.emplace(address, m_checkpoint.tensors.size()); !isNew)
            tensor.tiedTo = first->second;
        else
            countChunks(chunkCountOf(creation, tensor.data.shape));
        noteAttributes(dataset, !opaqueName(*dtype).empty());
        m_checkpoint.tensors.push_back(std::move(tensor));
        return true;
    }

    /// Reading takes time for each chunk, even for one that was never written. One that was takes room in the file.
    void countChunks(std::uint64_t count)
    {
        constexpr std::uint64_t kLeastChunkBytes = 4;
        if ((m_chunks += count) > kMaxUnwrittenChunks + m_file->content().bytes.size() / kLeastChunkBytes)
            throw badInput("{} has over {} chunks that were never written, which is more than Halfwise reads. Save it "
                           "without its empty datasets.",
                           m_file->name(), formatCount(kMaxUnwrittenChunks));
    }

    void noteAttributes(hid_t object, bool isOpaque)
    {
        for (const std::string& name : m_file->attributesOf(object)) {
            if (!isOwnMetadata(name) && !(isOpaque && name == kDTypeAttribute) && m_seenAttributes.insert(name).second)
                m_attributes.push_back(name);
        }
    }

    std::shared_ptr<const File> m_file;
    Checkpoint m_checkpoint;
    TensorAddresses m_tensors;
    std::set<hobj_ref_t> m_groups;
    std::vector<std::string> m_attributes;
    std::set<std::string> m_seenAttributes;
    std::vector<std::string> m_elsewhere;
    std::size_t m_nameBytes = 0;
    std::uint64_t m_chunks = 0;
};

Checkpoint readContent(const SharedBytes& content, const std::shared_ptr<const MappedFile>& file)
{
    const auto held = lock();
    const auto read = [&] { return Reader(std::make_shared<const File>(content, file)).run(); };
    if (crashesInChildProcess(read))
        throw badInput("{} is damaged: the HDF5 library crashes on it. Download or save it again.",
                       file->path().string());
    return read();
}

} // namespace

bool isHdf5(const FormatInput& input)
{
    const std::string_view text = asText(input.file()->bytes());
    for (std::size_t at = 0; at < text.size(); at = std::max<std::size_t>(512, 2 * at)) {
        if (text.substr(at).starts_with("\x89HDF\r\n\x1a\n"))
            return !input.zip() &&
                   text.substr(0, 262).find("ustar") != 257; // a file in a zip or tar may start there too
    }
    return false;
}

Checkpoint readHdf5(const FormatInput& input)
{
    return readContent(input.content(), input.file());
}

bool isKerasArchive(const FormatInput& input)
{
    return input.zip() && input.zip()->contains(kKerasWeights);
}

Checkpoint readKerasArchive(const FormatInput& input)
{
    const auto zip = input.zip();
    const Storage content = zip->storage(kKerasWeights);
    Checkpoint checkpoint = readContent(content.unchecked().whole(), input.file());
    for (StoredTensor& tensor : checkpoint.tensors)
        tensor.data.checksum = content.checksum;
    std::vector<std::string> others = zip->names();
    std::erase(others, kKerasWeights);
    checkpoint.otherContent.insert(checkpoint.otherContent.begin(), others.begin(), others.end());

    checkpoint.rewrite = [zip, others, weights = checkpoint.rewrite](Conversion& conversion, AtomicFile& output) {
        if (const ChecksumCheck check = zip->storage(kKerasWeights).checksum) // the library copies datasets by itself
            check();
        if (lowerCase(output.destination().extension().string()) != ".keras") {
            weights(conversion, output);
            conversion.leftOut = others;
            return;
        }
        AtomicFile inner(output.destination()); // never committed
        weights(conversion, inner);
        ZipWriter writer(output, "");
        for (const std::string& name : others)
            writer.add(name, zip->storage(name));
        writer.add(kKerasWeights, inner.map());
        writer.finish();
        conversion.notes.emplace_back("Keras casts the weights to each layer's dtype policy, which is unchanged.");
    };
    return checkpoint;
}

} // namespace halfwise
