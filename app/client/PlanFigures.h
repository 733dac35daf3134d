#pragma once

#include "app/client/Gains.h"

namespace halfwise {

/// What is known of one plan, to set it beside others.
struct PlanFigures {
    enum Column { Name, Size, Error, Loss, Findings, Time, Memory, ColumnCount };

    struct Run {
        std::optional<double> error; ///< of the worst output other than a loss
        std::optional<double> loss;
        std::uint64_t errors = 0; ///< findings of that severity
        std::uint64_t warnings = 0;
        std::string summary;
        std::optional<double> errorWithLoss;
    };

    std::string name;
    std::uint64_t bytes = 0;
    std::optional<Run> run;
    std::optional<Gain> gain; ///< of inference
    bool isTimedOnCpu = false;

    void take(const RunReport& report);
    void take(const GainReport& report);

    std::string text(Column column) const;
    OrderedJson toJson() const;
    static std::string heading(Column column, const std::vector<PlanFigures>& plans);
    /// With its heading first.
    static std::vector<std::vector<std::string>> table(const std::vector<PlanFigures>& plans);
};

} // namespace halfwise
