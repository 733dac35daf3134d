#pragma once

#include "core/report/StepDetail.h"
#include "core/report/record/Columns.h"

#include <variant>

namespace halfwise {

/// Holds a record's measures by dataset, so that each dataset is written or read at once. Every item, such as a module,
/// must give the same measures in the same order.
class Rows
{
public:
    /// `leading` is the shape of a row without a measure's own axis.
    explicit Rows(Columns::Shape leading) : m_leading(std::move(leading)) {}

    /// Begins an item's measures.
    void nextItem() { m_next = 0; }

    template <class Measure>
    void add(MeasureName name, const Measure& measure)
    {
        auto& cells = cellsOf<Measure>(name);
        cells.resize(cells.size() + Stored<Measure>::kWidth);
        Stored<Measure>::write(measure, &cells[cells.size() - Stored<Measure>::kWidth]);
    }

    /// Reads one measure of module `index` from the given row of the file.
    template <class Measure>
    void take(Columns& columns, MeasureName name, std::size_t row, std::size_t index, Measure& measure)
    {
        auto& cells = cellsOf<Measure>(name);
        if (cells.empty())
            cells = columns.read<typename Stored<Measure>::Cell>(name.path(), row, 1, m_datasets[m_next - 1].row);
        Stored<Measure>::read(&cells[index * Stored<Measure>::kWidth], measure);
    }

    /// Appends what has been added to the file, and forgets it.
    void appendTo(Columns& columns)
    {
        for (Dataset& dataset : m_datasets) {
            const auto append = [&](auto& cells) {
                if (!cells.empty())
                    columns.append(dataset.path, cells, dataset.row);
                cells.clear();
            };
            std::visit(append, dataset.cells);
        }
    }

private:
    struct Dataset {
        std::string path;
        Columns::Shape row;
        std::variant<std::vector<double>, std::vector<std::int64_t>, std::vector<std::uint64_t>,
                     std::vector<std::uint8_t>>
            cells;
    };

    template <class Measure>
    std::vector<typename Stored<Measure>::Cell>& cellsOf(MeasureName name)
    {
        using Cells = std::vector<typename Stored<Measure>::Cell>;
        if (m_next == m_datasets.size()) {
            m_datasets.push_back({name.path(), m_leading, Cells()});
            if (Stored<Measure>::kWidth > 1)
                m_datasets.back().row.push_back(Stored<Measure>::kWidth);
        }
        return std::get<Cells>(m_datasets[m_next++].cells);
    }

    Columns::Shape m_leading;
    std::vector<Dataset> m_datasets;
    std::size_t m_next = 0;
};

} // namespace halfwise
