#include "core/search/Search.h"

#include "core/base/Text.h"
#include "core/plan/Totals.h"
#include "core/search/Chooser.h"

#include <algorithm>
#include <cmath>

namespace halfwise {
namespace {

constexpr std::size_t kPassesForHeldOut = 7; ///< reserved for searching again if the held-out batches fail
constexpr double kResolution = 1.015;        ///< errors nearer than this differ by chance
constexpr double kSurprise = 2;              ///< an error this many times its estimate has an unmodelled cause

class Search
{
public:
    Search(const Graph& graph, const Plan& start, const SearchOptions& options, PlanEvaluator& evaluator,
           const CandidateListener& listener)
        : m_goal(options.goal), m_evaluator(evaluator), m_listener(listener), m_units(graph, start),
          m_model(m_units, m_goal), m_report{options}, m_batches(graph.batches.size()),
          m_fitted(m_batches - (m_batches + 2) / 4)
    {
        if (start.autocast)
            m_report.notes.emplace_back("The plans run without autocast, which would choose dtypes in their place.");
        if (!start.noAutocast.empty())
            m_report.notes.emplace_back("The plans drop the exceptions to autocast. Pin a module to keep it in fp32.");
    }

    SearchReport run()
    {
        learn(0, m_fitted);
        for (const DType dtype : {DType::Fp32, DType::Fp16, DType::Bf16})
            attempt(m_units.all(!isHalf(dtype)), dtype);
        pursue(SearchReport::kMaxPasses - (m_fitted < m_batches ? kPassesForHeldOut : 0));

        const std::size_t first = best();
        if (const Candidate& plan = m_report.tried[first]; passes(first) && !m_report.passesGoal(plan)) {
            m_report.notes.push_back(fmt::format(
                "On {} held out, the first choice had an error of {}, against {} on the others. So the search went "
                "on with every batch. Other data may exceed the tolerance by as much.",
                formatCount(m_batches - m_fitted, "batch", "batches"), formatNumber(plan.error()),
                formatNumber(errorOf(first))));
            learn(std::exchange(m_fitted, m_batches), m_batches);
            learnFrom(first);
            pursue(SearchReport::kMaxPasses);
        }

        m_report.best = best();
        m_report.met = passes(*m_report.best);
        m_report.passes = m_evaluator.passes();
        m_report.heldOut = m_batches - m_fitted;
        if (!m_goal.measure.requirements.empty() && !m_goal.maxBytes)
            buildLadder();
        explainLimits();
        return std::move(m_report);
    }

private:
    struct Evaluation {
        Assignment assignment;
        DType narrow;
        std::vector<std::vector<FailureSite>> failures;
    };

    void learn(std::size_t first, std::size_t end)
    {
        m_evaluator.probe(first, end, m_model);
        m_chooser.emplace(m_model);
    }

    void pursue(std::size_t passLimit)
    {
        for (m_ranOutOfPasses = false;;) {
            const std::optional<Assignment> assignment = !isTried(m_chooser->smallest()) ? m_chooser->smallest()
                                                         : m_goal.maxBytes  ? m_chooser->ofSize(*m_goal.maxBytes)
                                                         : m_goal.tolerance ? nextWithinTolerance()
                                                                            : std::nullopt;
            if (!assignment || isTried(*assignment))
                return;
            m_ranOutOfPasses = m_evaluator.passes() >= passLimit;
            if (m_ranOutOfPasses)
                return;
            attempt(*assignment, std::nullopt);
        }
    }

    Candidate candidateFor(const Assignment& assignment, std::optional<DType> plain, DType narrow) const
    {
        Candidate candidate{plain, m_units.rulesFor(assignment, narrow)};
        const Resolution resolution = resolve({candidate.rules}, m_units.tree());
        candidate.bytes = sumPerModule(m_units.tree(), resolution)[ModuleTree::kRoot].allBytes();
        if (plain != DType::Fp32)
            candidate.wide = wideModules(assignment, resolution);
        return candidate;
    }

    /// Lists ever wider plans than the winner by falling estimates, among which evaluations can then bisect.
    void buildLadder()
    {
        constexpr int kRungs = 30;
        constexpr double kStep = 0.8;
        const Assignment& widest = m_evaluations[0].assignment;
        Assignment last = m_evaluations[*m_report.best].assignment;
        double aim = m_model.estimate(last);
        for (int rung = 0; rung < kRungs && last != widest; ++rung) {
            aim = kStep * std::min(aim, m_model.estimate(last));
            Assignment next = m_chooser->within(aim);
            if (next != last && next != widest)
                m_report.ladder.push_back(candidateFor(next, std::nullopt, m_goal.target));
            last = std::move(next);
        }
        if (m_report.best != 0)
            m_report.ladder.push_back(candidateFor(widest, DType::Fp32, m_goal.target));
    }

    void attempt(const Assignment& assignment, std::optional<DType> plain)
    {
        const DType narrow = plain && isHalf(*plain) ? *plain : m_goal.target;
        Candidate candidate = candidateFor(assignment, plain, narrow);
        PlanEvaluator::Outcome outcome = m_evaluator.run({candidate.rules});
        candidate.batches = std::move(outcome.batches);
        candidate.repairs = std::move(outcome.repairs);
        m_evaluations.push_back({assignment, narrow, std::move(outcome.failures)});
        m_listener(m_report.tried.emplace_back(std::move(candidate)));
        learnFrom(m_evaluations.size() - 1);
    }

    /// Corrects the error model by the result of one run. A plan that lacks a unit known to need fp32 is ignored.
    void learnFrom(std::size_t index)
    {
        if (!isEligible(index))
            return;
        const Evaluation& evaluation = m_evaluations[index];
        const bool hasMovedUnits = blame(evaluation, false) || blame(evaluation, true);
        const auto changesChoices = [](const std::vector<FailureSite>& failures) {
            return std::ranges::any_of(failures, &FailureSite::isChoice);
        };
        // With the scores in fp32, it is the roundings before them that tip a choice.
        if (!hasMovedUnits && std::ranges::any_of(std::span(evaluation.failures).first(m_fitted), changesChoices))
            m_model.attribute(evaluation.assignment,
                              kSurprise * std::max(estimateOf(index), m_goal.tolerance.value_or(0)));
        if (const double error = errorOf(index); std::isfinite(error) && error > kSurprise * estimateOf(index))
            m_model.attribute(evaluation.assignment, error);
        m_chooser.emplace(m_model);
    }

    /// Marks the units in which a run failed as needing fp32. Returns false if that marks no further unit.
    bool blame(const Evaluation& evaluation, bool followsInfinity)
    {
        bool any = false;
        for (const std::vector<FailureSite>& failures : std::span(evaluation.failures).first(m_fitted)) {
            for (const FailureSite& failure : failures) {
                const std::size_t unit = m_units.ofModule(failure.module);
                if (failure.followsInfinity != followsInfinity || evaluation.assignment[unit] ||
                    !m_model.require(unit, "in a trial, " + failure.reason))
                    continue;
                any = true;
                if (failure.isCast) // it would only be cast at the next boundary
                    m_model.requireMaskCarriers();
                if (m_failedLines.insert(failure.line).second)
                    continue;
                // To find the same failure layer by layer would take a pass for each.
                for (const std::size_t peer : failure.peers)
                    m_model.require(m_units.ofModule(peer),
                                    "in other modules with this line of code, " + failure.reason);
            }
        }
        return any;
    }

    /// The estimates rank well, but their scale is only roughly right. So this looks for the estimate at which runs
    /// just pass: by the ratio of the last run, kept between the best that passed and the next that failed.
    std::optional<Assignment> nextWithinTolerance() const
    {
        constexpr double kHopeless = 1.08; // times the tolerance
        constexpr int kHalvings = 16;
        const std::size_t leader = best();
        if (!passes(leader))
            return std::nullopt;
        const auto scaled = [&](std::size_t evaluation) {
            return estimateOf(evaluation) * *m_goal.tolerance / errorOf(evaluation);
        };

        double low = estimateOf(leader);
        double high = m_model.estimate(m_chooser->smallest());
        std::vector<std::size_t> informative;
        for (std::size_t evaluation = 0; evaluation < m_evaluations.size(); ++evaluation) {
            if (!isEligible(evaluation) || estimateOf(evaluation) == 0)
                continue;
            informative.push_back(evaluation);
            if (!passes(evaluation) && estimateOf(evaluation) > low)
                high = std::min(high, estimateOf(evaluation));
        }
        if (low > 0 && errorOf(leader) * kResolution >= *m_goal.tolerance)
            return std::nullopt;
        if (low > 0 && errorOf(leader) > 0)
            high = std::min(high, scaled(leader) * kHopeless);
        const auto middle = [&] { return low > 0 ? std::sqrt(low * high) : high / 2; };

        // Each failure in a row doubles the margin, in case part of the error does not follow the estimate.
        const auto failures = std::find_if(informative.rbegin(), informative.rend(),
                                           [&](auto evaluation) { return passes(evaluation); }) -
                              informative.rbegin();
        double aim = informative.empty() ? *m_goal.tolerance
                                         : scaled(informative.back()) / std::pow(kResolution, std::exp2(failures - 1));
        const Chooser::Cost toBeat = m_chooser->costOf(m_evaluations[leader].assignment);
        for (int halving = 0; halving < kHalvings && high > low * kResolution; ++halving, aim = middle()) {
            aim = aim > low && aim < high ? aim : middle();
            Assignment assignment = m_chooser->within(aim);
            if (m_chooser->costOf(assignment) >= toBeat)
                low = aim;
            else if (isTried(assignment))
                high = std::min(aim, m_model.estimate(assignment));
            else
                return assignment;
        }
        return std::nullopt;
    }

    /// Returns the index of the plan that serves the goal best, or else that comes nearest to it.
    std::size_t best() const
    {
        const auto rank = [&](std::size_t evaluation) {
            const Chooser::Cost cost = m_chooser->costOf(m_evaluations[evaluation].assignment);
            const std::uint64_t excess = cost.first - std::min(cost.first, m_goal.maxBytes.value_or(cost.first));
            const bool errorCounts = m_goal.maxBytes || !passes(evaluation);
            return std::tuple(!isEligible(evaluation), !passes(evaluation), !std::isfinite(errorOf(evaluation)), excess,
                              errorCounts ? errorOf(evaluation) : 0, cost);
        };
        std::size_t best = 0;
        for (std::size_t evaluation = 1; evaluation < m_evaluations.size(); ++evaluation)
            best = rank(evaluation) < rank(best) ? evaluation : best;
        return best;
    }

    double errorOf(std::size_t evaluation) const
    {
        return OutputMetrics::over(std::span(m_report.tried[evaluation].batches).first(m_fitted)).error;
    }

    double estimateOf(std::size_t evaluation) const { return m_model.estimate(m_evaluations[evaluation].assignment); }

    /// Returns true if a plan uses the target dtype, and has every unit in fp32 that needs it.
    bool isEligible(std::size_t evaluation) const
    {
        const Assignment& needed = m_chooser->smallest();
        return m_evaluations[evaluation].narrow == m_goal.target &&
               std::equal(needed.begin(), needed.end(), m_evaluations[evaluation].assignment.begin(),
                          std::less_equal());
    }

    bool passes(std::size_t evaluation) const
    {
        return isEligible(evaluation) && m_goal.isMetBy(errorOf(evaluation), m_report.tried[evaluation].bytes);
    }

    bool isTried(const Assignment& assignment) const
    {
        return std::any_of(m_evaluations.begin(), m_evaluations.end(), [&](const Evaluation& evaluation) {
            return evaluation.narrow == m_goal.target && evaluation.assignment == assignment;
        });
    }

    std::vector<WideModule> wideModules(const Assignment& assignment, const Resolution& resolution) const
    {
        const ModuleTree& tree = m_units.tree();
        const std::vector<std::string> reasons = m_chooser->reasonsFor(assignment, m_goal.target);
        std::vector<WideModule> modules;
        for (std::size_t index = 0; index < tree.modules().size(); ++index) {
            const std::size_t unit = m_units.ofModule(index);
            if (!assignment[unit] || !m_units[unit].matters || tree.modules()[index].identity != index)
                continue;
            WideModule& module =
                modules.emplace_back(WideModule{tree.modules()[index].path, resolution.dtypeOf(index), 0,
                                                m_units[unit].pinned         ? "pinned"
                                                : m_model.need(unit).empty() ? reasons[unit]
                                                                             : m_model.need(unit)});
            for (const std::size_t tensor : tree.modules()[index].tensors)
                module.bytes += byteSize(resolution.tensors[tensor], tree.tensors()[tensor].data.count());
        }
        return modules;
    }

    /// Adds notes on what kept the search from a better plan.
    void explainLimits()
    {
        std::vector<std::string>& notes = m_report.notes;
        for (std::size_t unit = 0; unit < m_units.size(); ++unit) {
            if (m_units[unit].pinned == m_goal.target && !m_model.need(unit).empty())
                notes.push_back(fmt::format("A pin keeps {} in {}: {}.", m_units.nameOf(unit), dtypeName(m_goal.target),
                                            m_model.need(unit)));
        }
        const std::uint64_t least = m_units.bytesUnder(m_chooser->smallest());
        if (least > m_goal.maxBytes.value_or(least))
            notes.push_back(fmt::format("With all in {} that can hold its values, the weights take {} bytes.",
                                        dtypeName(m_goal.target), formatCount(least)));
        else if (const double floor = errorOf(0); !m_report.met && floor > m_goal.tolerance.value_or(floor))
            notes.push_back(
                fmt::format("With all in fp32 that is not pinned, the error is still {}.", formatNumber(floor)));
        const auto plain = std::ranges::find(m_report.tried, Precision(m_goal.target), &Candidate::plain);
        for (std::size_t unit = 0; m_report.passesGoal(*plain) && unit < m_units.size(); ++unit) {
            if (!m_units[unit].pinned && !m_model.need(unit).empty()) {
                notes.push_back(fmt::format("Plain {} passes on these batches, but {} {}.", dtypeName(m_goal.target),
                                            m_units.nameOf(unit), m_model.need(unit)));
                break;
            }
        }
        if (m_report.met && m_report.best == 0 && !m_goal.maxBytes &&
            m_evaluations[0].assignment != m_chooser->smallest())
            notes.push_back(fmt::format("No plan that moves anything to {} passed.", dtypeName(m_goal.target)));
        if (m_ranOutOfPasses)
            notes.emplace_back("The search used up its passes, so a better plan may exist.");
    }

    const SearchGoal& m_goal;
    PlanEvaluator& m_evaluator;
    const CandidateListener& m_listener;
    const Units m_units;
    ErrorModel m_model;
    std::optional<Chooser> m_chooser;
    SearchReport m_report;
    std::vector<Evaluation> m_evaluations; ///< One for each candidate. The first is all in fp32.
    std::set<std::string> m_failedLines;
    bool m_ranOutOfPasses = false;
    const std::size_t m_batches;
    std::size_t m_fitted; ///< The leading batches that guide the search. The rest are held out.
};

} // namespace

SearchReport search(const Graph& graph, const Plan& start, const SearchOptions& options, PlanEvaluator& evaluator,
                    const CandidateListener& listener)
{
    return Search(graph, start, options, evaluator, listener).run();
}

} // namespace halfwise
