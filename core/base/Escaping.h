#pragma once

// Names come from files, so they may hold characters that drive a terminal or change how the text around them reads.
// Those are the hidden characters: controls, line separators, direction marks and other invisible ones.

#include <string>
#include <string_view>

namespace halfwise {

/// Spells out hidden characters, and bytes that are no UTF-8: "\x0a", "\u202e". Those in `kept` stay as they are.
std::string printable(std::string_view text, std::string_view kept = {});
/// The same JSON text, with the hidden characters in its strings as JSON's escapes.
std::string printableJson(std::string json);
/// One word of a command that the user is to run, quoted if bash would not take it as it is. It is printable.
std::string shellWord(std::string_view text);

} // namespace halfwise
