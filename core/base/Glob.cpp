#include "core/base/Glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <clocale>

namespace halfwise {
namespace {

/// Matches so that `?` and a set stand for one character, as in Python, whatever the program's locale is. ASCII names
/// skip the decoding, which costs time.
bool matchesByCharacter(const std::string& pattern, const std::string& name)
{
    static const locale_t ascii = ::newlocale(LC_ALL_MASK, "C", nullptr);
    static const locale_t unicode = ::newlocale(LC_ALL_MASK, "C.UTF-8", nullptr);
    const auto isAscii = [](char c) { return (c & 0x80) == 0; };
    const locale_t before =
        ::uselocale(std::ranges::all_of(pattern, isAscii) && std::ranges::all_of(name, isAscii) ? ascii : unicode);
    const bool matches = ::fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
    ::uselocale(before);
    return matches;
}

} // namespace

Glob::Glob(std::string pattern) : m_pattern(std::move(pattern))
{
    if (m_pattern.find_first_of("?[") != std::string::npos)
        return;
    m_pieces.emplace_back();
    for (const char c : m_pattern) {
        if (c == '*')
            m_pieces.emplace_back();
        else
            m_pieces.back() += c;
    }
}

bool Glob::accepts(const std::string& name) const
{
    if (m_pieces.empty())
        return matchesByCharacter(m_pattern, name);
    if (isLiteral())
        return name == m_pattern;
    const std::size_t ends = m_pieces.front().size() + m_pieces.back().size();
    if (name.size() < ends || !name.ends_with(m_pieces.back()) || !name.starts_with(m_pieces.front()))
        return false;
    std::string_view middle = std::string_view(name).substr(m_pieces.front().size(), name.size() - ends);
    for (std::size_t piece = 1; piece + 1 < m_pieces.size(); ++piece) {
        const std::size_t place = middle.find(m_pieces[piece]);
        if (place == std::string_view::npos)
            return false;
        middle.remove_prefix(place + m_pieces[piece].size());
    }
    return true;
}

} // namespace halfwise
