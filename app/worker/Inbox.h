#pragma once

#include "core/base/JsonFields.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace halfwise {

/// Reads standard input on a thread of its own, so that a cancellation arrives while a run is under way. It ends the
/// process when the client has gone: when the input closes, or when a client that said `hello` stays silent.
class Inbox
{
public:
    struct Request {
        Json message;
        std::stop_token stop;
    };

    /// Creates the inbox, which writes heartbeats to the descriptor `output` while a request is being answered.
    explicit Inbox(int output) : m_output(output) {}

    [[noreturn]] void listen();
    /// Marks the previous request as answered, and waits for the next one.
    Request next();
    /// Waits for the client's answer to a question of the request under way.
    Json nextAnswer();

private:
    /// Waits for input. Returns false if the client has been silent for too long.
    bool awaitInput() const;
    void deliver(Json message);
    void beatWhileBusy(std::chrono::duration<double> timeout);
    [[noreturn]] void leave(int status);

    int m_output;
    std::mutex m_mutex;
    std::condition_variable m_changed;
    std::deque<Request> m_requests;
    std::optional<Json> m_answer;
    std::stop_source m_latest;
    bool m_isBusy = false;
    std::optional<std::chrono::milliseconds> m_patience; ///< How long a remote client may stay silent.
    std::jthread m_beats;
};

} // namespace halfwise
