#pragma once

#include <string>
#include <vector>

namespace halfwise {

/// A shell pattern in which `*` also crosses dots and slashes, and a backslash is an ordinary character.
class Glob
{
public:
    explicit Glob(std::string pattern);

    const std::string& pattern() const { return m_pattern; }
    bool isLiteral() const { return m_pieces.size() == 1; }
    bool accepts(const std::string& name) const;

private:
    std::string m_pattern;
    /// The literal parts between the pattern's stars, which match faster than fnmatch. Empty if the pattern has other
    /// wildcards.
    std::vector<std::string> m_pieces;
};

} // namespace halfwise
