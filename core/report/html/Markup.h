#pragma once

#include "core/base/Text.h"

namespace halfwise {

/// Escapes text for the content of an HTML element, or for an attribute in double quotes.
inline std::string htmlText(std::string_view text)
{
    std::string escaped;
    for (const char c : validUtf8(std::string(text))) {
        switch (c) {
        case '&': escaped += "&amp;"; break;
        case '<': escaped += "&lt;"; break;
        case '>': escaped += "&gt;"; break;
        case '"': escaped += "&quot;"; break;
        default: escaped += c == '\0' ? ' ' : c;
        }
    }
    return escaped;
}

} // namespace halfwise
