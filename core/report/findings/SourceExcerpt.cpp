#include "core/report/findings/SourceExcerpt.h"

#include "core/base/Text.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

namespace halfwise {
namespace {

constexpr std::size_t kContextLines = 40;
constexpr std::uintmax_t kLargestSourceFile = 8 << 20;

std::vector<std::string> linesOfCode(std::istream&& code)
{
    std::vector<std::string> lines;
    for (std::string line; std::getline(code, line);)
        lines.push_back(validUtf8(line.substr(0, line.find_last_not_of('\r') + 1)));
    return lines;
}

} // namespace

std::vector<SourceLine> statementOf(const Finding& finding)
{
    using enum SourceLine::Role;
    std::vector<SourceLine> lines;
    for (std::string& text : linesOfCode(std::istringstream(finding.code)))
        lines.push_back({finding.replacement.empty() ? Fault : Removed, 0, std::move(text)});
    for (std::string& text : linesOfCode(std::istringstream(finding.replacement)))
        lines.push_back({Added, 0, std::move(text)});
    return lines;
}

std::vector<SourceLine> sourceExcerpt(const Finding& finding, const std::filesystem::path& modelFolder)
{
    std::vector<SourceLine> statement = statementOf(finding);
    const auto added = std::ranges::find(statement, SourceLine::Role::Added, &SourceLine::role);
    const auto length = static_cast<std::size_t>(added - statement.begin());
    const std::size_t colon = finding.source.rfind(':');
    if (length == 0 || colon == std::string::npos)
        return statement;

    std::size_t number = 0;
    std::from_chars(&finding.source[colon + 1], finding.source.data() + finding.source.size(), number);
    std::filesystem::path path = finding.source.substr(0, colon);
    std::error_code failure; // the size of anything but a regular file is then the largest number
    if (!std::filesystem::exists(path, failure))
        path = modelFolder / path.filename();
    if (path.extension() != ".py" || std::filesystem::file_size(path, failure) > kLargestSourceFile)
        return statement;
    const std::vector<std::string> file = linesOfCode(std::ifstream(path));

    // The finding names the line of its operation, which may be any of the statement's.
    const auto holds = [](const SourceLine& own, const std::string& line) {
        return line.find(trimmed(own.text)) != std::string::npos;
    };
    for (std::size_t first = number - std::min(number, length); first < number && first + length <= file.size();
         ++first) {
        if (!std::equal(statement.begin(), added, file.begin() + static_cast<std::ptrdiff_t>(first), holds))
            continue;
        const std::string indent = file[first].substr(0, file[first].find_first_not_of(" \t"));
        std::vector<SourceLine> lines;
        for (std::size_t index = first - std::min(first, kContextLines);
             index < std::min(file.size(), first + length + kContextLines); ++index) {
            const bool isOwn = index >= first && index < first + length;
            lines.push_back({isOwn ? statement[0].role : SourceLine::Role::Context, index + 1, file[index]});
            for (auto line = added; index + 1 == first + length && line != statement.end(); ++line)
                lines.push_back({line->role, 0, indent + line->text});
        }
        return lines;
    }
    return statement;
}

} // namespace halfwise
