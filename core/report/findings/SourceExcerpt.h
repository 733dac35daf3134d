#pragma once

#include "core/report/findings/Finding.h"

#include <filesystem>

namespace halfwise {

/// One line of the code around a finding.
struct SourceLine {
    /// `Fault` marks the statement of a finding that has no replacement. With one, it is `Removed`.
    enum class Role { Context, Fault, Removed, Added };

    Role role = Role::Context;
    std::size_t number = 0; ///< The line's number in its file, or 0 if it is added or its place is unknown.
    std::string text;

    bool operator==(const SourceLine&) const = default;
};

/// Returns a finding's statement and its replacement, as the finding itself holds them.
std::vector<SourceLine> statementOf(const Finding& finding);

/// Returns `statementOf` among the lines around it, which this reads from the finding's file. They are left out if that
/// file no longer holds the statement at that line, as after an edit. A file that is missing, as for a capture from
/// another machine, is looked for in `modelFolder`.
std::vector<SourceLine> sourceExcerpt(const Finding& finding, const std::filesystem::path& modelFolder = {});

} // namespace halfwise
