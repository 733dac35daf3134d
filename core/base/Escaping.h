#pragma once

// Escaping for text that comes from users' files. Such text may hold *hidden characters*, which drive a terminal or
// change how the text around them reads: controls, line separators, direction marks and other invisible ones.

#include <string>
#include <string_view>

namespace halfwise {

/// Returns the text with its invisible characters and invalid UTF-8 bytes spelled as escapes, such as "\x0a" and
/// "\u202e". Characters in `kept` stay as they are.
std::string printable(std::string_view text, std::string_view kept = {});
/// Returns a JSON text with the invisible characters in its strings written as JSON escapes.
std::string printableJson(std::string json);
/// Quotes a text, if bash needs that, so that it is one word of a command. Invisible characters become escapes.
std::string shellWord(std::string_view text);

} // namespace halfwise
