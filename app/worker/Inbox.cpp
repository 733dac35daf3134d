#include "app/worker/Inbox.h"

#include "app/protocol/Link.h"
#include "app/protocol/Messages.h"
#include "core/base/Error.h"

#include <poll.h>
#include <unistd.h>

namespace halfwise {

void Inbox::listen()
{
    try {
        for (MessageReader reader; awaitInput() && reader.receive(STDIN_FILENO);) {
            for (Json message; reader.take(message);)
                deliver(std::move(message));
        }
    } catch (const std::exception& error) {
        fmt::print(stderr, "halfwise-engine: {}\n", error.what());
        leave(static_cast<int>(Error::Kind::BadInput));
    }
    leave(0); // nobody is left to want a result
}

Inbox::Request Inbox::next()
{
    std::unique_lock lock(m_mutex);
    m_isBusy = false;
    m_changed.notify_all();
    m_changed.wait(lock, [&] { return !m_requests.empty(); });
    m_isBusy = true;
    Request request = std::move(m_requests.front());
    m_requests.pop_front();
    return request;
}

Json Inbox::nextAnswer()
{
    std::unique_lock lock(m_mutex);
    m_changed.wait(lock, [&] { return m_answer.has_value(); });
    return std::exchange(m_answer, std::nullopt).value();
}

bool Inbox::awaitInput() const
{
    pollfd input{STDIN_FILENO, POLLIN, 0};
    return ::poll(&input, 1, m_patience ? static_cast<int>(m_patience->count()) : -1) != 0;
}

void Inbox::deliver(Json message)
{
    if (message.at("type") == "beat")
        return;
    if (message["type"] == "hello" && !m_patience)
        beatWhileBusy(std::chrono::duration<double>(message.at("timeout").get<double>()));
    const std::scoped_lock lock(m_mutex);
    if (message["type"] == "cancel") {
        m_latest.request_stop();
        return;
    }
    if (message["type"] == "answer") {
        m_answer = std::move(message);
    } else {
        m_latest = {};
        m_requests.push_back({std::move(message), m_latest.get_token()});
    }
    m_changed.notify_all();
}

void Inbox::beatWhileBusy(std::chrono::duration<double> timeout)
{
    // The client gives up first, since it can tell the user why.
    m_patience = std::chrono::duration_cast<std::chrono::milliseconds>(2 * timeout);
    m_beats = startBeating(timeout, [this](const OrderedJson& beat) {
        if (const std::scoped_lock lock(m_mutex); !m_isBusy) // an idle client reads nothing
            return;
        sendMessage(m_output, beat);
    });
}

void Inbox::leave(int status)
{
    // For a remote client the engine may have a Python to end, and a scratch file to remove.
    if (std::unique_lock lock(m_mutex); m_patience) {
        m_latest.request_stop();
        m_changed.wait_for(lock, std::chrono::seconds(3), [&] { return !m_isBusy; });
    }
    std::_Exit(status);
}

} // namespace halfwise
