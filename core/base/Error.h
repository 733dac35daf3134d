#pragma once

#include "core/base/Escaping.h"

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

namespace halfwise {

/// A failure whose message is written for the user: the subject, the cause, and the next step.
class Error : public std::runtime_error
{
public:
    /// The class of a failure. Each value is the exit status that the command line gives for it.
    enum class Kind { Unsafe = 1, BadInput = 2, System = 3, Cancelled = 130 };

    Error(Kind kind, const std::string& message) : std::runtime_error(message), m_kind(kind) {}

    Kind kind() const { return m_kind; }

private:
    Kind m_kind;
};

/// Prepares an argument of an error message. A std::string may be a user's text, so its control characters are spelled
/// out. A C string is the program's own text, such as another error's message, and may have several lines.
template <class Value>
auto inMessage(const Value& value)
{
    if constexpr (std::is_same_v<Value, std::string> || std::is_same_v<Value, std::string_view>)
        return printable(value);
    else
        return value;
}

template <class... Args>
Error badInput(fmt::format_string<Args...> text, Args&&... args)
{
    return {Error::Kind::BadInput, fmt::format(fmt::runtime(fmt::string_view(text)), inMessage(args)...)};
}

template <class... Args>
Error systemFailure(fmt::format_string<Args...> text, Args&&... args)
{
    return {Error::Kind::System, fmt::format(fmt::runtime(fmt::string_view(text)), inMessage(args)...)};
}

inline Error cancellation()
{
    return {Error::Kind::Cancelled, "Cancelled."};
}

} // namespace halfwise
