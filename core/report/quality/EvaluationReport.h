#pragma once

#include "core/base/Sheet.h"
#include "core/report/findings/Finding.h"
#include "core/report/quality/Metrics.h"
#include "core/report/quality/PairedMean.h"
#include "core/report/quality/SamplePreview.h"

namespace halfwise {

/// One metric's result over the samples so far.
struct MetricResult {
    std::string typed; ///< The metric as `Measure::metrics` spells it.
    double plan = 0;
    double reference = 0;
    std::array<double, 2> interval{}; ///< The 95% interval of `plan - reference`.

    MetricInfo info() const { return metricNamed(typed); }
    std::string name() const { return std::string(info().name); }
    bool isWithinNoise() const { return interval[0] <= 0 && interval[1] >= 0; }
    /// Returns true if the change is beyond the noise, and not known to be for the better.
    bool isWorse() const;
    /// Formats a value of this metric, with enough digits to tell the plan's from the reference's.
    std::string format(double value) const;
    std::string changeText() const;
    std::string intervalText() const;
};

/// A sample whose answer under the plan differs from the reference's.
struct ChangedSample {
    SamplePreview shown;
    std::string plan;
    std::string reference;
    std::string shared;                    ///< The start that both answers have, up to their first differing token.
    std::optional<std::uint64_t> position; ///< The index of that token.

    /// Returns what follows `shared` in one of the two answers.
    std::string rest(const std::string& answer) const { return answer.substr(std::min(shared.size(), answer.size())); }
};

/// What Python reports of one sample.
struct SampleRow {
    std::uint64_t sample = 0;
    std::vector<SampleFigures> figures; ///< One for each metric.
    bool isFinite = true;
    bool isReferenceFinite = true;
    std::optional<ChangedSample> change;
};

/// An evaluation's results, which grow as Python's parts arrive and are whole at any moment.
class EvaluationReport
{
public:
    EvaluationReport() = default;
    EvaluationReport(const RunSettings& settings, const Measure& measure) : m_settings(settings), m_measure(measure) {}

    /// Adds one part of Python's answer, and returns the samples that it held. docs/formats.md describes the parts.
    std::vector<SampleRow> take(const Json& part);
    void setComplete() { m_isComplete = m_failure.empty(); }

    const Measure& measure() const { return m_measure; }
    const std::string& device() const { return m_device; }
    bool isComplete() const { return m_isComplete; }
    std::uint64_t samples() const { return m_samples; }
    std::vector<MetricResult> metrics() const;
    /// Returns the changed samples, by rising index.
    const std::vector<ChangedSample>& changed() const { return m_changed; }
    const std::vector<std::string>& notes() const { return m_notes; }
    std::vector<Finding> findings() const;
    /// Returns true if all the data was evaluated, and no finding is an error.
    bool passes() const { return m_isComplete && !firstErrorIn(findings()); }
    /// Returns the severity that the verdict calls for, or nothing if all is well.
    std::optional<Severity> severity() const;
    std::string verdict() const;
    /// Describes what ran where, such as "40 samples on cuda:0".
    std::string runDescription() const;

    /// Returns the headings, and a row for each metric.
    std::vector<std::vector<std::string>> table() const;
    Sheet::Row sheetHeading() const;
    Sheet::Row sheetRow(const SampleRow& row) const;
    /// Returns the metrics alone, by their names.
    OrderedJson metricsJson() const;
    OrderedJson toJson() const;

private:
    struct Tally {
        std::uint64_t count = 0;
        std::uint64_t first = 0;
    };

    void add(const SampleRow& row);
    /// Returns true if the plan's answers are so unlike the reference's that it is doubtful, even with no finding.
    bool changesAnswers() const;

    RunSettings m_settings;
    Measure m_measure;
    std::string m_device;
    std::vector<std::string> m_names;
    std::vector<PairedMean> m_means;
    std::vector<ChangedSample> m_changed;
    std::vector<std::string> m_notes;
    std::uint64_t m_samples = 0;
    std::optional<std::uint64_t> m_of;
    std::uint64_t m_reusedBatches = 0;
    double m_seconds = 0; ///< The time from the first batch on, without loading the model.
    Tally m_nonFinite;
    Tally m_referenceNonFinite;
    std::string m_failure; ///< Where the model raises under the plan, or empty.
    bool m_isReference = false;
    bool m_isComplete = false;
};

} // namespace halfwise
