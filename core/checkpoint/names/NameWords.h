#pragma once

// Looks for words in a tensor's name, in any letter case. Callers give the words in lower case.

#include "core/base/Text.h"

#include <algorithm>
#include <initializer_list>

namespace halfwise {

using Words = std::initializer_list<std::string_view>;

/// Returns whether one of the words occurs anywhere in the name.
inline bool mentions(std::string_view name, Words words)
{
    const std::string lowered = lowerCase(name);
    return std::any_of(words.begin(), words.end(), [&](auto word) { return lowered.find(word) != std::string::npos; });
}

/// Returns whether one of the words stands alone in the name, as "ema" does in "model_ema" and not in "schema".
inline bool hasWord(std::string_view name, Words words)
{
    const std::string lowered = lowerCase(name);
    for (std::size_t start = 0; start < lowered.size();) {
        const std::size_t end =
            std::min(lowered.find_first_not_of("abcdefghijklmnopqrstuvwxyz", start), lowered.size());
        if (std::count(words.begin(), words.end(), std::string_view(lowered).substr(start, end - start)) > 0)
            return true;
        start = end + 1;
    }
    return false;
}

inline bool isNumber(std::string_view text)
{
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

} // namespace halfwise
