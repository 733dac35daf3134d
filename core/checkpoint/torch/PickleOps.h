#pragma once

// Reads and writes a pickle's instructions, as Python's pickletools module documents them.

#include "core/base/Error.h"

#include <cstdint>
#include <span>

namespace halfwise {

struct PickleOp {
    char code = 0;
    std::string_view argument; ///< The pickle opcode's argument, without its length prefix or its last line end.
    std::size_t begin = 0;
    std::size_t end = 0;
};

class PickleOpReader
{
public:
    PickleOpReader(std::string_view content, std::string_view subject) : m_content(content), m_subject(subject) {}

    PickleOp next();
    Error damaged(std::string_view cause) const;

private:
    std::string_view take(std::uint64_t length);
    std::string_view takeLines(int count);

    std::string_view m_content;
    std::string_view m_subject;
    std::size_t m_position = 0;
};

/// Functions that return pickle instructions. Each result leaves one value on the stack, and uses only what
/// `torch.load(weights_only=True)` accepts.
namespace pickled {

constexpr std::string_view kProtocol2 = "\x80\x02";

std::string text(std::string_view value);
std::string integer(std::int64_t value);
std::string integers(std::span<const std::int64_t> values);
std::string global(std::string_view module, std::string_view name);
/// Returns the instructions for a tuple. Like `dictionary` and `call`, it takes pickle instructions as arguments.
std::string tuple(std::string_view items);
std::string dictionary(std::string_view keysAndValues);
std::string call(std::string_view callee, std::string_view arguments);

} // namespace pickled
} // namespace halfwise
