#include "app/protocol/Messages.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <mutex>

namespace halfwise {
namespace {

struct Header {
    std::array<char, 4> magic{'H', 'W', 'M', 'S'};
    std::uint32_t version = kProtocolVersion;
    std::uint32_t length = 0;
};

} // namespace

std::string framed(const OrderedJson& message)
{
    const std::string body = dumpJson(message) + '\n';
    if (body.size() > kMaxMessageBytes)
        throw systemFailure("A message of the type {} takes {} bytes, and the limit is {}. Use fewer batches.",
                            message.value("type", "unknown"), body.size(), kMaxMessageBytes);
    Header header;
    header.length = static_cast<std::uint32_t>(body.size());
    return std::string(reinterpret_cast<const char*>(&header), sizeof header) + body;
}

bool sendMessage(int descriptor, const OrderedJson& message)
{
    const std::string frame = framed(message);
    static std::mutex writing;
    const std::scoped_lock lock(writing);
    for (std::string_view left = frame; !left.empty();) {
        const ssize_t written = ::write(descriptor, left.data(), left.size());
        if (written < 0 && errno != EINTR)
            return false;
        left.remove_prefix(written < 0 ? 0 : static_cast<std::size_t>(written));
    }
    return true;
}

bool MessageReader::receive(int descriptor)
{
    std::array<char, 65536> piece{};
    const ssize_t length = ::read(descriptor, piece.data(), piece.size());
    if (length > 0)
        m_buffer.append(piece.data(), static_cast<std::size_t>(length));
    return length > 0 || (length < 0 && errno == EINTR);
}

bool MessageReader::take(Json& message)
{
    Header header;
    if (m_buffer.size() < sizeof header)
        return false;
    std::memcpy(&header, m_buffer.data(), sizeof header);
    if (header.magic != Header().magic || header.length > kMaxMessageBytes)
        throw systemFailure("The other process wrote something that is no message: {}", m_buffer.substr(0, 80));
    if (header.version != kProtocolVersion)
        throw systemFailure("The other process speaks protocol {}, and this one {}. Build both from one version.",
                            header.version, kProtocolVersion);
    if (m_buffer.size() < sizeof header + header.length)
        return false;
    message = parseJson(std::string_view(m_buffer).substr(sizeof header, header.length), "A message");
    m_buffer.erase(0, sizeof header + header.length);
    return true;
}

std::string MessageReader::takePreamble()
{
    // A header of any version counts, so that `take` can name it. The version's upper half is zero, which text never
    // is.
    const auto mayBeginMessage = [](std::string_view bytes) {
        const Header header;
        const std::string_view magic(header.magic.data(), header.magic.size());
        return magic.starts_with(bytes.substr(0, magic.size())) &&
               (bytes.size() < 8 || (bytes[6] == '\0' && bytes[7] == '\0'));
    };
    std::size_t length = 0;
    while (!mayBeginMessage(std::string_view(m_buffer).substr(length)))
        ++length;
    std::string preamble = m_buffer.substr(0, length);
    m_buffer.erase(0, length);
    return preamble;
}

} // namespace halfwise
