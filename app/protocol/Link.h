#pragma once

// What both ends of a link to another machine need beside messages.

#include "core/base/Json.h"

#include <chrono>
#include <functional>
#include <thread>

namespace halfwise {

/// A thread that hands over a `beat` message several times within each `timeout`, for as long as it lives.
std::jthread startBeating(std::chrono::duration<double> timeout, std::function<void(const OrderedJson&)> send);

std::string toHex(std::string_view bytes);
std::string fromHex(std::string_view digits);

} // namespace halfwise
