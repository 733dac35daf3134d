#include "core/base/Escaping.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <locale>

namespace halfwise {
namespace {

/// Unicode 15's categories Cc, Cf, Zl and Zp, and its default ignorable code points.
constexpr std::array<std::pair<char32_t, char32_t>, 27> kHiddenRanges{
    {{0x0, 0x1F},        {0x7F, 0x9F},       {0xAD, 0xAD},       {0x34F, 0x34F},     {0x600, 0x605},
     {0x61C, 0x61C},     {0x6DD, 0x6DD},     {0x70F, 0x70F},     {0x890, 0x891},     {0x8E2, 0x8E2},
     {0x115F, 0x1160},   {0x17B4, 0x17B5},   {0x180B, 0x180F},   {0x200B, 0x200F},   {0x2028, 0x202E},
     {0x2060, 0x206F},   {0x3164, 0x3164},   {0xFE00, 0xFE0F},   {0xFEFF, 0xFEFF},   {0xFFA0, 0xFFA0},
     {0xFFF0, 0xFFFB},   {0x110BD, 0x110BD}, {0x110CD, 0x110CD}, {0x13430, 0x1343F}, {0x1BCA0, 0x1BCA3},
     {0x1D173, 0x1D17A}, {0xE0000, 0xE0FFF}}};

bool isVisibleAscii(char c)
{
    return c >= ' ' && c <= '~';
}

struct Character {
    std::string_view bytes;
    char32_t code; ///< the byte itself, if it is no part of a UTF-8 character
    bool isHidden;
};

Character firstCharacterOf(std::string_view text)
{
    static const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
    const auto* begin = reinterpret_cast<const char8_t*>(text.data());
    const char8_t* end = begin;
    char32_t code = 0;
    char32_t* written = &code;
    std::mbstate_t state{};
    utf8.in(state, begin, begin + text.size(), end, &code, &code + 1, written);
    if (written == &code)
        return {text.substr(0, 1), *begin, true};
    const auto holds = [&](const auto& range) { return code >= range.first && code <= range.second; };
    return {text.substr(0, static_cast<std::size_t>(end - begin)), code, std::ranges::any_of(kHiddenRanges, holds)};
}

std::string withHiddenSpelled(std::string_view text, std::string_view kept, std::string (*spell)(const Character&))
{
    std::string result;
    while (true) {
        const auto visible = static_cast<std::size_t>(std::ranges::find_if_not(text, isVisibleAscii) - text.begin());
        result += text.substr(0, visible);
        if (visible == text.size())
            return result;
        const Character next = firstCharacterOf(text.substr(visible));
        if (next.isHidden && kept.find(next.bytes) == std::string_view::npos)
            result += spell(next);
        else
            result += next.bytes;
        text.remove_prefix(visible + next.bytes.size());
    }
}

std::string spelledAsBytes(const Character& character)
{
    std::string text;
    for (const char byte : character.bytes)
        text += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    return text;
}

std::string spelledAsInPython(const Character& character)
{
    const std::uint32_t code = character.code;
    if (character.bytes.size() == 1)
        return spelledAsBytes(character);
    return code > 0xFFFF ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
}

std::string spelledAsInJson(const Character& character)
{
    const std::uint32_t code = character.code;
    if (code <= 0xFFFF)
        return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10U), 0xDC00 + (code & 0x3FFU));
}

} // namespace

std::string printable(std::string_view text, std::string_view kept)
{
    return withHiddenSpelled(text, kept, spelledAsInPython);
}

std::string printableJson(std::string json)
{
    if (std::ranges::all_of(json, [](char c) { return isVisibleAscii(c) || c == '\n'; }))
        return json;
    return withHiddenSpelled(json, "\n", spelledAsInJson);
}

std::string shellWord(std::string_view text)
{
    const auto isPlain = [](char c) { return isIdCharacter(c) || c == '/' || c == '+' || c == ':'; };
    if (!text.empty() && std::ranges::all_of(text, isPlain))
        return std::string(text);
    const bool needsEscapes = printable(text) != text;
    std::string inside;
    for (const char c : text) {
        if (c == '\'')
            inside += needsEscapes ? R"(\x27)" : R"('\'')";
        else
            inside.append(needsEscapes && c == '\\' ? 2 : 1, c);
    }
    // Escapes of bytes mean the same in every locale, which those of code points do not.
    return needsEscapes ? "$'" + withHiddenSpelled(inside, {}, spelledAsBytes) + '\'' : '\'' + inside + '\'';
}

} // namespace halfwise
