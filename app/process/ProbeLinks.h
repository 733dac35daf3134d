#pragma once

#include <filesystem>
#include <functional>
#include <map>

namespace halfwise {

/// The links to the probes in a program's processes. They connect to a socket in a temporary folder, which only this
/// user can enter. Each message follows its length in four bytes.
class ProbeLinks
{
public:
    /// Receives a probe's number with one of its messages, or with an empty one when its process has gone.
    using Listener = std::function<void(std::size_t probe, std::string_view message)>;

    ProbeLinks();
    /// Closes the links, after which the probes leave their programs alone, and removes the folder.
    ~ProbeLinks();
    ProbeLinks(const ProbeLinks&) = delete;
    ProbeLinks& operator=(const ProbeLinks&) = delete;

    const std::filesystem::path& folder() const { return m_folder; }
    /// Waits for messages, or until `other` is readable, and passes them on. Returns false if none has come.
    bool receive(int milliseconds, int other, const Listener& listener);
    void reply(std::size_t probe, std::string_view message) const;
    /// Closes all links, and accepts no more.
    void close();

private:
    struct Link {
        int socket;
        std::string received;
    };

    /// Reads what a link has, and passes on its whole messages. Returns false at its end.
    static bool read(std::size_t probe, Link& link, const Listener& listener);

    std::filesystem::path m_folder;
    int m_listening = -1;
    std::map<std::size_t, Link> m_links;
    std::size_t m_count = 0;
};

/// Calls `take` for each whole message at the start of `bytes`, and removes those.
void takeProbeMessages(std::string& bytes, const std::function<void(std::string_view)>& take);

} // namespace halfwise
