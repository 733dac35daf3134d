#pragma once

// How messages travel between Halfwise and its child processes, on their standard input and output. docs/formats.md
// lists the messages.

#include "core/base/Json.h"

namespace halfwise {

constexpr std::uint32_t kProtocolVersion = 1;
constexpr std::uint32_t kMaxMessageBytes = 256U << 20U;

/// Returns a message's header and body. The body ends in a newline, since srun holds back a line until it is complete.
std::string framed(const OrderedJson& message);
/// Writes one whole message, from any thread. Returns false if the other process has gone.
bool sendMessage(int descriptor, const OrderedJson& message);

/// Cuts a stream of bytes into messages.
class MessageReader
{
public:
    /// Appends the bytes of one blocking read to the message buffer. Returns false at end of stream or on an error.
    bool receive(int descriptor);
    /// Moves the next whole message, if any, into `message`. Throws for malformed bytes or another protocol version.
    bool take(Json& message);
    /// Removes and returns the text that comes before the next message, such as a login's greeting.
    std::string takePreamble();

private:
    std::string m_buffer;
};

} // namespace halfwise
