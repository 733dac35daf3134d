#pragma once

// What both ends of a link to another machine need: heartbeats, and a text encoding for files.

#include "core/base/Json.h"

#include <chrono>
#include <functional>
#include <thread>

namespace halfwise {

/// Starts a thread that calls `send` with a `beat` message several times within each `timeout`, until it is destroyed.
std::jthread startBeating(std::chrono::duration<double> timeout, std::function<void(const OrderedJson&)> send);

std::string toHex(std::string_view bytes);
std::string fromHex(std::string_view digits);

} // namespace halfwise
