#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace halfwise {

/// A table of figures for a spreadsheet. Its first row is the heading.
struct Sheet {
    /// One cell of the table. An empty optional is written as an empty cell.
    using Cell = std::variant<std::string, std::optional<double>, std::uint64_t>;
    using Row = std::vector<Cell>;

    std::vector<Row> rows;

    /// Returns the table as CSV, with numbers that read back exactly. A text that a spreadsheet would take for a
    /// formula gets an apostrophe before it.
    std::string csv() const;
};

} // namespace halfwise
