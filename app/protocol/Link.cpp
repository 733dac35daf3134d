#include "app/protocol/Link.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"

#include <charconv>
#include <condition_variable>
#include <mutex>

namespace halfwise {

std::jthread startBeating(std::chrono::duration<double> timeout, std::function<void(const OrderedJson&)> send)
{
    constexpr int kBeatsPerTimeout = 6;
    return std::jthread([interval = timeout / kBeatsPerTimeout, send = std::move(send)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        while (!stopped.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); }))
            send({{"type", "beat"}});
    });
}

std::string toHex(std::string_view bytes)
{
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string digits;
    digits.reserve(2 * bytes.size());
    for (const char byte : bytes) {
        digits += kDigits[static_cast<unsigned char>(byte) / 16];
        digits += kDigits[static_cast<unsigned char>(byte) % 16];
    }
    return digits;
}

std::string fromHex(std::string_view digits)
{
    std::string bytes;
    bytes.reserve(digits.size() / 2);
    for (; !digits.empty(); digits.remove_prefix(2)) {
        unsigned char byte = 0;
        if (digits.size() < 2 || std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr != digits.data() + 2)
            throw systemFailure("A file was damaged on its way from the engine. Check the connection, and try again.");
        bytes += static_cast<char>(byte);
    }
    return bytes;
}

} // namespace halfwise
