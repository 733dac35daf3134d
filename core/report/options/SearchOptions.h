#pragma once

#include "core/report/quality/Metrics.h"

namespace halfwise {

/// What a search may use to fit a size with low-bit formats.
struct LowBitBudget {
    std::vector<Precision> formats; ///< Empty stands for the integer formats that fit the model.
    /// The dtype of everything else. If absent, it is the model's own half dtype, or else bf16.
    std::optional<DType> dtype;
};

/// What a search is to find. A goal needs a tolerance, a size or a requirement.
struct SearchGoal {
    DType target = DType::Fp16;
    std::optional<double> tolerance;
    /// The limit on the weights' bytes. If set, the plan with the least error wins; otherwise the smallest plan does.
    std::optional<std::uint64_t> maxBytes;
    double headroom = 2;      ///< The factor by which values must be able to grow on other data without overflowing.
    bool ignoresLoss = false; ///< True if an output that is the loss only has to be finite.
    Measure measure; ///< What an evaluation on all the data has to show. Its requirements are part of the goal.
    /// If present, the search picks formats for the linear layers, and `maxBytes` counts every tensor of the export.
    std::optional<LowBitBudget> budget;

    bool isMetBy(double error, std::uint64_t bytes) const;

    // Each of these functions reads what a user typed, or throws a bad-input error that says what is allowed.
    static DType parseTarget(std::string_view text);
    static double parseTolerance(std::string_view text);
    static std::uint64_t parseSize(std::string_view text);
    static double parseHeadroom(std::string_view text);
};

struct SearchOptions {
    RunSettings settings;
    SearchGoal goal;

    /// Returns the options, or throws a bad-input error if the goal is empty or the settings have no reference.
    static SearchOptions of(const RunSettings& settings, const SearchGoal& goal);
    DType reference() const { return settings.reference.value(); }
};
HALFWISE_DECLARE_JSON(SearchOptions);

} // namespace halfwise
