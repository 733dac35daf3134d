#include "core/report/quality/EvaluationReport.h"

#include "core/base/Error.h"
#include "core/base/JsonFields.h"
#include "core/base/Text.h"
#include "core/report/findings/Verdict.h"

#include <algorithm>
#include <cmath>

namespace halfwise {

HALFWISE_JSON_AS(SampleFigures, OrderedJson({value.plan, value.reference, value.weight}),
                 (SampleFigures{json.at(0), json.at(1), json.at(2)}))
HALFWISE_JSON(ChangedSample, (kInline, shown), ("plan", plan), ("reference", reference),
              ("shared", shared, OmittedIfEmpty), ("position", position, OmittedIfEmpty))
HALFWISE_JSON_READER(SampleRow, ("sample", sample), ("figures", figures), ("finite", isFinite),
                     ("reference_finite", isReferenceFinite), ("change", change, Defaulted))

namespace {

std::string signedText(double change, bool isShare)
{
    return (change > 0 ? "+" : "") + formatNumber(isShare ? change * 100 : change, 2);
}

std::string comparisonSentence(const MetricResult& metric)
{
    if (std::isnan(metric.reference))
        return fmt::format("Even the reference's {} has no value: no sample counts for it, or one gives NaN.",
                           metric.name());
    const std::string_view judgement = metric.isWithinNoise()                            ? "within the noise"
                                       : !metric.isWorse()                               ? "better, beyond the noise"
                                       : metric.info().goal == MetricInfo::Goal::Unknown ? "beyond the noise"
                                                                                         : "worse, beyond the noise";
    return fmt::format("The plan's {} is {} against {}, which is {}.", metric.name(), metric.format(metric.plan),
                       metric.format(metric.reference), judgement);
}

} // namespace

bool MetricResult::isWorse() const
{
    using Goal = MetricInfo::Goal;
    const Goal goal = info().goal;
    return !isWithinNoise() && !(goal == Goal::Higher && plan > reference) &&
           !(goal == Goal::Lower && plan < reference);
}

std::string MetricResult::format(double value) const
{
    constexpr int kMostDigits = 7;
    const auto text = [&](double number, int digits) {
        return info().isShare && std::isfinite(number) ? formatNumber(number * 100, digits) + '%'
                                                       : formatNumber(number, digits);
    };
    int digits = info().isLikeness && !info().isShare && reference == 0 ? 2 : 4;
    while (plan != reference && digits < kMostDigits && text(plan, digits) == text(reference, digits))
        ++digits;
    return text(value, digits);
}

std::string MetricResult::changeText() const
{
    const std::string change = signedText(plan - reference, info().isShare);
    return change + (!info().isShare ? "" : change.substr(1) == "1" ? " point" : " points");
}

std::string MetricResult::intervalText() const
{
    if (!std::isfinite(interval[0]) || !std::isfinite(interval[1]))
        return "unknown";
    return signedText(interval[0], info().isShare) + " to " + signedText(interval[1], info().isShare);
}

std::vector<SampleRow> EvaluationReport::take(const Json& part)
{
    if (part.contains("metrics")) {
        part.at("metrics").get_to(m_names);
        m_of = part.at("of").get<std::optional<std::uint64_t>>();
        m_device = part.at("device");
        m_isReference = part.at("is_reference");
        m_means.resize(m_names.size());
    }
    m_failure = part.value("raises", m_failure);
    m_notes = part.value("notes", m_notes);
    m_reusedBatches = part.value("reused_batches", m_reusedBatches);
    m_seconds = part.value("seconds", m_seconds);
    auto rows = part.value("rows", Json::array()).get<std::vector<SampleRow>>();
    for (const SampleRow& row : rows)
        add(row);
    return rows;
}

void EvaluationReport::add(const SampleRow& row)
{
    ++m_samples;
    for (std::size_t metric = 0; metric < m_means.size(); ++metric)
        m_means[metric].add(row.figures.at(metric));
    if (Tally& tally = row.isReferenceFinite ? m_nonFinite : m_referenceNonFinite;
        !row.isFinite || !row.isReferenceFinite)
        tally = {tally.count + 1, tally.count > 0 ? std::min(tally.first, row.sample) : row.sample};
    if (row.change) {
        const auto index = [](const ChangedSample& change) { return change.shown.sample; };
        m_changed.insert(std::ranges::upper_bound(m_changed, row.sample, {}, index), *row.change);
    }
}

std::vector<MetricResult> EvaluationReport::metrics() const
{
    std::vector<MetricResult> results;
    for (std::size_t index = 0; index < m_names.size() && m_samples > 0; ++index) {
        const PairedMean& mean = m_means[index];
        const MetricInfo info = metricNamed(m_names[index]);
        MetricResult result{m_names[index], mean.plan(), mean.reference()};
        if (!m_isReference)
            result.interval = mean.interval(info.isShare);
        if (info.isExponential) {
            result.plan = std::exp(result.plan);
            result.reference = std::exp(result.reference);
            for (double& end : result.interval)
                end = result.reference * std::expm1(end);
        }
        for (double& end : result.interval) { // a share of right answers changes by 100 points at most
            if (info.isShare && info.goal == MetricInfo::Goal::Higher && std::isfinite(end))
                end = std::clamp(end, -1.0, 1.0);
        }
        if (info.isLikeness) { // no plan is more like the reference than the reference
            double& end = result.interval[info.goal == MetricInfo::Goal::Higher ? 1 : 0];
            end = info.goal == MetricInfo::Goal::Higher ? std::min(end, 0.0) : std::max(end, 0.0);
        }
        results.push_back(result);
    }
    return results;
}

std::vector<Finding> EvaluationReport::findings() const
{
    std::vector<Finding> found;
    const auto add = [&](FindingKind kind, Severity severity, std::uint64_t count, const std::string& message) {
        found.push_back({.kind = kind, .severity = severity, .count = count, .message = message});
    };
    const auto addNonFinite = [&](FindingKind kind, const Tally& tally, std::string_view whose) {
        if (tally.count > 0)
            add(kind, Severity::Error, tally.count,
                fmt::format("The {} outputs hold inf or NaN for {} of {}, first for sample {}.", whose,
                            formatCount(tally.count), formatCount(m_samples, "sample", "samples"), tally.first));
    };
    if (!m_failure.empty())
        add(FindingKind::ModelRaises, Severity::Error, 1, m_failure);
    addNonFinite(FindingKind::ReferenceNonfinite, m_referenceNonFinite, "reference's");
    addNonFinite(FindingKind::Nan, m_nonFinite, "plan's");
    const bool isFinite = found.empty();
    for (const MetricResult& metric : metrics()) {
        for (const Requirement& requirement : m_measure.requirements) {
            if (requirement.metric == metric.name() && !requirement.isMetBy(metric.plan))
                add(FindingKind::RequirementUnmet, Severity::Error, m_samples,
                    fmt::format("The plan misses {}, with {}.", requirement.text(), formatNumber(metric.plan, 6)));
        }
        if (isFinite && !metric.info().isLikeness && metric.isWorse())
            add(FindingKind::MetricChanged, Severity::Warning, m_samples, comparisonSentence(metric));
    }
    return found;
}

std::optional<Severity> EvaluationReport::severity() const
{
    const std::vector<Finding> all = findings();
    if (firstErrorIn(all))
        return Severity::Error;
    return !all.empty() || !m_isComplete || changesAnswers() ? std::optional(Severity::Warning) : std::nullopt;
}

bool EvaluationReport::changesAnswers() const
{
    if (std::ranges::count(m_names, "generation") > 0 && !m_changed.empty())
        return true;
    if (!m_measure.requirements.empty()) // the user has said what matters
        return false;
    const std::vector<MetricResult> all = metrics();
    if (const auto agreement = std::ranges::find(all, "agreement", &MetricResult::typed); agreement != all.end())
        return 1 - agreement->plan > kDoubtfulOutputError; // a few are ties, which any rounding turns
    return !m_changed.empty() &&
           std::ranges::all_of(all, [](const MetricResult& metric) { return metric.info().isLikeness; });
}

std::string EvaluationReport::verdict() const
{
    const std::vector<MetricResult> all = metrics();
    const std::vector<Finding> found = findings();
    std::string text;
    const auto say = [&](const std::string& sentence) { text += (text.empty() ? "" : " ") + sentence; };
    if (const Finding* error = firstErrorIn(found)) {
        say(error->message);
        if (error->kind != FindingKind::RequirementUnmet)
            return text;
    }
    if (all.empty())
        return "No sample was evaluated.";

    // A metric with a right answer leads, and then a share of unchanged answers, since a distance is never 0.
    const MetricResult& lead = *std::ranges::max_element(all, {}, [](const MetricResult& metric) {
        const MetricInfo info = metric.info();
        return std::tuple(!info.isLikeness, info.isLikeness && info.isShare, metric.isWorse());
    });
    const bool listsReplies = std::ranges::count(m_names, "generation") > 0;
    if (m_isReference)
        say("The plan is the reference itself, so nothing changes.");
    else if (m_samples < 2)
        say("One sample cannot tell a change from noise.");
    else if (!lead.info().isLikeness)
        say(comparisonSentence(lead));
    else
        say(fmt::format("The plan's {} is {}, which {} the noise.", lead.name(), lead.format(lead.plan),
                        lead.isWithinNoise() ? "is within" : "differs from the reference's beyond"));
    if (!m_changed.empty())
        say(fmt::format("{} of {} {}.", formatCount(m_changed.size()),
                        listsReplies ? formatCount(m_samples, "reply", "replies")
                                     : formatCount(m_samples, "sample", "samples"),
                        listsReplies            ? (m_changed.size() == 1 ? "differs" : "differ")
                        : m_changed.size() == 1 ? "gets another answer"
                                                : "get another answer"));
    else if (!m_isReference && (listsReplies || (lead.info().isLikeness && !lead.isWithinNoise())))
        say(listsReplies ? "Every reply is the same." : "No sample is over 10% off, or gets another answer.");
    if (passes() && !m_measure.requirements.empty())
        say(m_measure.requirements.size() == 1 ? "It meets " + m_measure.requirements[0].text() + '.'
                                               : "It meets every requirement.");
    return text;
}

std::string EvaluationReport::runDescription() const
{
    const std::string part = m_isComplete ? "" : m_of ? formatCount(m_samples) + " of " : "the first ";
    return part + formatCount(m_isComplete ? m_samples : m_of.value_or(m_samples), "sample", "samples") +
           describeSetting({}, m_device, m_settings.exact);
}

std::vector<std::vector<std::string>> EvaluationReport::table() const
{
    std::vector<std::vector<std::string>> rows{{"Metric", "Plan", "Reference", "Change", "95% interval"}};
    for (const MetricResult& metric : metrics())
        rows.push_back({metric.name(), metric.format(metric.plan), metric.format(metric.reference), metric.changeText(),
                        metric.intervalText()});
    return rows;
}

Sheet::Row EvaluationReport::sheetHeading() const
{
    Sheet::Row cells{"sample"};
    for (const std::string& typed : m_names) {
        const std::string name(metricNamed(typed).name);
        cells.insert(cells.end(), {name, name + "_reference", name + "_weight"});
    }
    cells.insert(cells.end(), {"changed", "answer", "answer_reference"});
    return cells;
}

Sheet::Row EvaluationReport::sheetRow(const SampleRow& row) const
{
    Sheet::Row cells{row.sample};
    for (std::size_t metric = 0; metric < m_names.size(); ++metric) {
        const SampleFigures& figures = row.figures.at(metric);
        const auto mean = [&](double sum) -> std::optional<double> {
            if (figures.weight == 0)
                return std::nullopt;
            return metricNamed(m_names[metric]).isExponential ? std::exp(sum / figures.weight) : sum / figures.weight;
        };
        cells.insert(cells.end(), {mean(figures.plan), mean(figures.reference), std::optional(figures.weight)});
    }
    const ChangedSample change = row.change.value_or(ChangedSample());
    cells.insert(cells.end(), {std::uint64_t{row.change.has_value()}, change.plan, change.reference});
    return cells;
}

OrderedJson EvaluationReport::metricsJson() const
{
    OrderedJson json = OrderedJson::object();
    for (const MetricResult& metric : metrics())
        json[metric.name()] = {{"plan", metric.plan},
                               {"reference", metric.reference},
                               {"interval", metric.interval},
                               {"within_noise", metric.isWithinNoise()}};
    return json;
}

OrderedJson EvaluationReport::toJson() const
{
    OrderedJson json{{"samples", m_samples}, {"of", m_of}, {"complete", m_isComplete}};
    json.update(OrderedJson(m_settings));
    json.update({{"device", m_device},
                 {"verdict", verdict()},
                 {"metrics", metricsJson()},
                 {"findings", findings()},
                 {"notes", m_notes},
                 {"reused_batches", m_reusedBatches},
                 {"seconds", m_seconds},
                 {"changed", m_changed}});
    return json;
}

} // namespace halfwise
