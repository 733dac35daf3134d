#pragma once

#include "core/report/options/RunOptions.h"

namespace halfwise {

/// One row of `kMetrics`. app/python/halfwise/evaluation/metrics.py computes each sample's figures.
struct MetricInfo {
    enum class Goal { Higher, Lower, Unknown };

    std::string_view name;
    std::string_view meaning;
    Goal goal = Goal::Unknown;
    bool isLikeness = false;    ///< True if the metric measures nearness to the reference, and not a right answer.
    bool isShare = false;       ///< True if the metric counts right answers, and is shown as a percentage.
    bool isExponential = false; ///< True if the metric is exp of the mean.
};

inline constexpr auto kMetrics = [] {
    using enum MetricInfo::Goal;
    return std::to_array<MetricInfo>({
        {.name = "perplexity", .meaning = "exp of the mean loss per token", .goal = Lower, .isExponential = true},
        {.name = "accuracy", .meaning = "The share of right answers", .goal = Higher, .isShare = true},
        {.name = "wer", .meaning = "Word errors over the transcripts' words", .goal = Lower, .isShare = true},
        {"loss", "The mean of the source's own loss", Lower},
        {"kl", "The mean KL divergence from the reference, in nats", Lower, true},
        {"agreement", "The share of top choices that are the reference's", Higher, true, true},
        {"generation", "The share of greedy replies that are the reference's", Higher, true, true},
        {"cosine", "The mean likeness of the embeddings to the reference's", Higher, true},
        {"error", "The mean relative error of the outputs", Lower, true},
    });
}();

/// Returns the row for a built-in metric's name, or a neutral one for "file.py:function". Throws for anything else.
MetricInfo metricNamed(std::string_view typed);

/// A bound on the value of a metric under the plan.
struct Requirement {
    std::string metric;
    bool isAtLeast = true;
    double bound = 0;

    /// Reads "NAME>=X" or "NAME<=X", where X may be a percentage.
    static Requirement parse(std::string_view text);
    /// Reads any number of them, with commas between.
    static std::vector<Requirement> parseList(const std::string& text);
    std::string text() const;
    bool isMetBy(double value) const { return isAtLeast ? value >= bound : value <= bound; }
    bool operator==(const Requirement&) const = default;
};
HALFWISE_DECLARE_JSON(Requirement);

/// What an evaluation measures, and what it demands.
struct Measure {
    std::vector<std::string> metrics; ///< Built-in names and "file.py:function". Empty takes those that suit the model.
    std::vector<Requirement> requirements;
    unsigned maxNewTokens = 0; ///< The longest reply, or 0 for the default.

    /// Throws if a metric is unknown, if two have one name, or if a requirement names none.
    void check() const;
    bool operator==(const Measure&) const = default;
};

} // namespace halfwise
