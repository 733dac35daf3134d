#include "core/checkpoint/hdf5/Library.h"

#include "core/base/AtomicFile.h"
#include "core/base/Error.h"
#include "core/base/Text.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>

namespace halfwise::hdf5 {
namespace {

/// The library's explanations of its last failure, the innermost first.
std::vector<std::string> explanations()
{
    std::vector<std::string> texts;
    const auto collect = [](unsigned, const H5E_error2_t* error, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(error->desc ? error->desc : "");
        return 0;
    };
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, collect, &texts);
    return texts;
}

template <class Info>
herr_t collectName(hid_t /*parent*/, const char* name, const Info* /*info*/, void* names)
{
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    return 0;
}

} // namespace

std::unique_lock<std::recursive_mutex> lock()
{
    static std::recursive_mutex mutex;
    std::unique_lock held(mutex);
    // Another thread may still be reading when the program ends. A forked child cannot take over its parent's lock.
    static const bool isReady =
        H5dont_atexit() >= 0 && ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&mutex); }) == 0;
    static_cast<void>(isReady);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); // a setting of each thread
    return held;
}

Id::~Id()
{
    if (m_id >= 0) {
        const auto held = lock();
        H5Idec_ref(m_id);
    }
}

File::File(SharedBytes content, std::shared_ptr<const MappedFile> source)
    : m_name(source->path().string()), m_medium{std::move(content), std::move(source)}
{
    const auto held = lock();
    const Id access = accessProperties();
    m_id = own(H5Fopen(m_name.c_str(), H5F_ACC_RDONLY, access));
}

File::File(AtomicFile& output, hid_t creation) : m_name(output.destination().string()), m_medium{{}, {}, &output}
{
    const auto held = lock();
    const Id access = accessProperties();
    // The format of 1.8 has room for attributes over 64 kB, and every reader since 2008 knows it.
    check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V110));
    m_id = own(H5Fcreate(m_name.c_str(), H5F_ACC_TRUNC, creation, access));
}

Id File::accessProperties()
{
    static const hid_t driver = (registerLzf(), registerDriver());
    Id properties = own(H5Pcreate(H5P_FILE_ACCESS));
    Medium* medium = &m_medium;
    check(H5Pset_driver(properties, driver, &medium));
    return properties;
}

void File::finish()
{
    check(H5Fflush(m_id, H5F_SCOPE_LOCAL));
    m_id = Id();
    check(0);
}

void File::fail() const
{
    if (m_medium.failure)
        std::rethrow_exception(m_medium.failure);
    const std::vector<std::string> texts = explanations();
    const std::string cause = printable(validUtf8(texts.empty() ? "no cause is known" : texts[0].substr(0, 200)));
    if (m_medium.output)
        throw systemFailure("Writing {} failed: HDF5 says '{}'. Nothing was overwritten.", m_name, cause);
    m_medium.source->throwIfChanged();

    constexpr std::string_view kWholeSize = "stored_eof = ";
    constexpr std::size_t kSuperblockBytes = 96;
    const std::uint64_t size = m_medium.content.bytes.size();
    if (const std::size_t at = cause.find(kWholeSize); at != std::string::npos)
        throw badInput("{} is incomplete: {} of {}. Download it again.", m_name, formatBytes(size),
                       formatBytes(std::strtoull(&cause[at + kWholeSize.size()], nullptr, 10)));
    if (size < kSuperblockBytes)
        throw badInput("{} is incomplete: it ends after {}. Download it again.", m_name, formatBytes(size));
    if (cause.find("already open for write") != std::string::npos)
        throw badInput("{} is still being written, or its writer was killed. Wait for it, or run 'h5clear -s' on it.",
                       m_name);
    throw badInput("{} is damaged, or needs a newer HDF5: the library says '{}'. Download or save it again.", m_name,
                   cause);
}

std::vector<std::string> File::linksOf(hid_t group) const
{
    unsigned order = 0;
    check(H5Pget_link_creation_order(own(H5Gget_create_plist(group)), &order));
    std::vector<std::string> names;
    check(
        H5Literate(group, order != 0 ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr, collectName, &names));
    if (order == 0)
        std::sort(names.begin(), names.end(), naturalLess);
    return names;
}

std::vector<std::string> File::attributesOf(hid_t object) const
{
    std::vector<std::string> names;
    if (H5Aiterate2(object, H5_INDEX_CRT_ORDER, H5_ITER_INC, nullptr, collectName, &names) < 0) {
        names.clear();
        check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, collectName, &names));
    }
    return names;
}

hobj_ref_t File::addressOf(hid_t object) const
{
    hobj_ref_t address = 0;
    check(H5Rcreate(&address, object, ".", H5R_OBJECT, -1));
    return address;
}

std::string File::textAttribute(hid_t object, const std::string& name) const
{
    if (check(H5Aexists(object, name.c_str())) == 0)
        return {};
    const Id attribute = own(H5Aopen(object, name.c_str(), H5P_DEFAULT));
    const Id type = own(H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(own(H5Aget_space(attribute))) != 1)
        return {};
    if (H5Tis_variable_str(type) > 0) {
        char* text = nullptr;
        check(H5Aread(attribute, type, static_cast<void*>(&text)));
        std::string copy = text ? text : "";
        H5free_memory(text);
        return copy;
    }
    if (H5Tget_size(type) > m_medium.content.bytes.size())
        return {};
    std::string text(H5Tget_size(type), '\0');
    check(H5Aread(attribute, type, text.data()));
    return text.substr(0, text.find('\0'));
}

Id File::textType() const
{
    Id type = own(H5Tcopy(H5T_C_S1));
    check(H5Tset_size(type, H5T_VARIABLE));
    check(H5Tset_cset(type, H5T_CSET_UTF8));
    return type;
}

void File::setTextAttribute(hid_t object, const std::string& name, const std::string& text) const
{
    const Id type = textType();
    const Id attribute =
        own(H5Acreate2(object, name.c_str(), type, own(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT));
    const char* characters = text.c_str();
    check(H5Awrite(attribute, type, static_cast<const void*>(&characters)));
}

} // namespace halfwise::hdf5
