#include "app/process/ProbeLinks.h"

#include "core/base/Error.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <vector>

namespace halfwise {

ProbeLinks::ProbeLinks()
{
    std::error_code ignored;
    std::string name =
        std::filesystem::absolute(std::filesystem::temp_directory_path(ignored) / "halfwise-watch-XXXXXX");
    if (!::mkdtemp(name.data()))
        throw systemFailure("{} cannot be made: {}. Set TMPDIR to a folder that can be written.", name,
                            std::strerror(errno));
    m_folder = name;

    // A socket's path may have about a hundred bytes, and the folder's may be longer.
    const int folder = ::open(name.c_str(), O_PATH | O_CLOEXEC);
    sockaddr_un address{AF_UNIX, {}};
    fmt::format_to(static_cast<char*>(address.sun_path), "/proc/self/fd/{}/socket", folder);
    m_listening = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool listens = ::bind(m_listening, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
                         ::listen(m_listening, SOMAXCONN) == 0;
    const int cause = errno;
    ::close(folder);
    if (listens)
        return;
    close();
    std::filesystem::remove_all(m_folder, ignored);
    throw systemFailure("No socket can be made in {}: {}. Set TMPDIR to a folder on a local disk.", name,
                        std::strerror(cause));
}

ProbeLinks::~ProbeLinks()
{
    close();
    std::error_code ignored;
    std::filesystem::remove_all(m_folder, ignored);
}

void ProbeLinks::close()
{
    for (const auto& [probe, link] : std::exchange(m_links, {}))
        ::close(link.socket);
    if (m_listening >= 0)
        ::close(std::exchange(m_listening, -1));
}

bool ProbeLinks::receive(int milliseconds, int other, const Listener& listener)
{
    std::vector<pollfd> waiting{{other, POLLIN, 0}, {m_listening, POLLIN, 0}};
    for (const auto& [probe, link] : m_links)
        waiting.push_back({link.socket, POLLIN, 0});
    ::poll(waiting.data(), waiting.size(), milliseconds);

    bool hasReceived = false;
    std::size_t index = 2;
    for (auto entry = m_links.begin(); entry != m_links.end(); ++index) {
        hasReceived = hasReceived || waiting[index].revents != 0;
        if (waiting[index].revents == 0 || read(entry->first, entry->second, listener)) {
            ++entry;
            continue;
        }
        ::close(entry->second.socket);
        const std::size_t probe = entry->first;
        entry = m_links.erase(entry);
        listener(probe, {});
    }
    for (int socket = 0;
         waiting[1].revents != 0 && (socket = ::accept4(m_listening, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;)
        m_links.emplace(m_count++, Link{socket});
    return hasReceived || waiting[1].revents != 0;
}

bool ProbeLinks::read(std::size_t probe, Link& link, const Listener& listener)
{
    static thread_local std::vector<char> piece(1U << 20U);
    const ssize_t length = ::recv(link.socket, piece.data(), piece.size(), MSG_DONTWAIT);
    if (length <= 0)
        return length < 0 && (errno == EINTR || errno == EAGAIN);
    link.received.append(piece.data(), static_cast<std::size_t>(length));
    takeProbeMessages(link.received, [&](std::string_view message) { listener(probe, message); });
    return true;
}

void ProbeLinks::reply(std::size_t probe, std::string_view message) const
{
    const auto length = static_cast<std::uint32_t>(message.size());
    const std::string frame = std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
    ::send(m_links.at(probe).socket, frame.data(), frame.size(), MSG_NOSIGNAL);
}

void takeProbeMessages(std::string& bytes, const std::function<void(std::string_view)>& take)
{
    std::string_view left = bytes;
    for (std::uint32_t length = 0; left.size() >= sizeof length; left.remove_prefix(sizeof length + length)) {
        std::memcpy(&length, left.data(), sizeof length);
        if (left.size() - sizeof length < length)
            break;
        take(left.substr(sizeof length, length));
    }
    bytes.erase(0, bytes.size() - left.size());
}

} // namespace halfwise
