#include "core/search/Chooser.h"

#include "core/base/Text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace halfwise {
namespace {

double worstOf(const Effect& effect)
{
    return *std::max_element(effect.begin(), effect.end());
}

} // namespace

/// An assignment with its estimated error and its cost, which are updated incrementally as units move.
class Chooser::Tally
{
public:
    struct Score {
        Effect error{};
        Cost cost;

        bool fits(const Effect& limit) const
        {
            return std::equal(error.begin(), error.end(), limit.begin(), std::less_equal());
        }
    };

    Tally(const Chooser& chooser, const Assignment& assignment)
        : m_chooser(&chooser), m_assignment(assignment.size()), m_narrowAmongWide(chooser.m_effects.size())
    {
        for (std::size_t index = 0; index < m_narrowAmongWide.size(); ++index)
            m_narrowAmongWide[index] = term(index).wide.size();
        m_score.cost.first = chooser.m_units.bytesUnder(m_assignment);
        for (std::size_t unit = 0; unit < assignment.size(); ++unit)
            set(unit, assignment[unit]);
        m_score.error = {}; // summed afresh, since large terms have come and gone
        for (std::size_t index = 0; index < m_narrowAmongWide.size(); ++index)
            count(index, 1);
    }

    const Assignment& assignment() const { return m_assignment; }
    const Score& score() const { return m_score; }

    /// Moves units to the target dtype, undoes that unless `isGood` accepts the new score, and returns that score.
    template <class Judge>
    Score attempt(const Move& move, const Judge& isGood)
    {
        const Score before = m_score;
        Move changed;
        std::copy_if(move.begin(), move.end(), std::back_inserter(changed),
                     [&](auto unit) { return m_assignment[unit]; });
        for (const std::size_t unit : changed)
            set(unit, false);
        const Score after = m_score;
        if (!isGood(after)) {
            for (const std::size_t unit : changed)
                set(unit, true);
            m_score = before;
        }
        return after;
    }

    Score preview(const Move& move)
    {
        return attempt(move, [](const Score&) { return false; });
    }

private:
    const ErrorModel::Term& term(std::size_t index) const { return m_chooser->m_model.terms()[index]; }

    void count(std::size_t index, double sign)
    {
        if (m_narrowAmongWide[index] > 0 || m_assignment[term(index).narrow])
            return;
        for (std::size_t output = 0; output < m_score.error.size(); ++output)
            m_score.error.at(output) += sign * m_chooser->m_effects[index].at(output);
    }

    void set(std::size_t unit, bool wide)
    {
        if (m_assignment[unit] == wide)
            return;
        const std::vector<std::size_t>& terms = m_chooser->m_termsOf[unit];
        for (const std::size_t index : terms)
            count(index, -1);
        m_assignment[unit] = wide;
        for (const std::size_t index : terms) {
            if (term(index).narrow != unit)
                wide ? --m_narrowAmongWide[index] : ++m_narrowAmongWide[index];
            count(index, 1);
        }

        auto& [bytes, work] = m_score.cost;
        bytes = wide ? bytes + m_chooser->m_units[unit].savedBytes : bytes - m_chooser->m_units[unit].savedBytes;
        work += (wide ? 1 : -1) * static_cast<std::int64_t>(m_chooser->m_model.operationsIn(unit));
        for (const auto& [neighbour, tensors] : m_chooser->m_model.crossingsOf(unit))
            work += (m_assignment[neighbour] == wide ? -1 : 1) * static_cast<std::int64_t>(tensors);
    }

    const Chooser* m_chooser;
    Assignment m_assignment;
    std::vector<std::size_t> m_narrowAmongWide; ///< by term
    Score m_score;
};

Chooser::Chooser(const ErrorModel& model)
    : m_model(model), m_units(model.units()), m_termsOf(m_units.size()), m_smallest(m_units.all(false))
{
    for (const ErrorModel::Term& term : model.terms()) {
        for (const std::size_t unit : term.wide)
            m_termsOf[unit].push_back(m_effects.size());
        m_termsOf[term.narrow].push_back(m_effects.size());
        m_effects.push_back(model.effectOf(term));
    }

    Tally widest(*this, m_units.all(true));
    m_floor = widest.score().error;
    std::vector<std::size_t> heavy;
    std::vector<Effect> perByte(m_units.size());
    std::vector<Move> subtrees(m_units.tree().modules().size());
    for (std::size_t unit = 0; unit < m_units.size(); ++unit) {
        m_smallest[unit] = m_smallest[unit] || (!m_units[unit].pinned && !model.need(unit).empty());
        if (!isFree(unit))
            continue;
        if (const auto bytes = static_cast<double>(m_units[unit].savedBytes); bytes > 0) {
            heavy.push_back(unit);
            const Effect alone = widest.preview({unit}).error;
            std::transform(alone.begin(), alone.end(), m_floor.begin(), perByte[unit].begin(),
                           [&](double with, double without) { return (with - without) / bytes; });
            continue;
        }
        // One module between wide ones only adds casts, where a whole block may spare many.
        m_moves.push_back({unit});
        for (std::size_t module = m_units[unit].modules[0];; module = m_units.tree().modules()[module].parent) {
            subtrees[module].push_back(unit);
            if (module == ModuleTree::kRoot)
                break;
        }
    }
    std::copy_if(subtrees.begin(), subtrees.end(), std::back_inserter(m_moves),
                 [](const Move& move) { return move.size() > 1; });

    // The worst output decides, and which one that will be is not known. So there is a ranking for each, and for all.
    for (std::size_t output = 0; output <= m_floor.size(); ++output) {
        const auto rate = [&](std::size_t unit) {
            const Effect& effect = perByte[unit];
            return output < effect.size() ? effect.at(output) : std::accumulate(effect.begin(), effect.end(), 0.0);
        };
        std::vector<std::size_t> ranking = heavy;
        std::stable_sort(ranking.begin(), ranking.end(), [&](auto a, auto b) { return rate(a) < rate(b); });
        if (std::find(m_rankings.begin(), m_rankings.end(), ranking) == m_rankings.end())
            m_rankings.push_back(std::move(ranking));
    }
}

bool Chooser::isFree(std::size_t unit) const
{
    return m_units[unit].matters && !m_units[unit].pinned && m_model.need(unit).empty();
}

Effect Chooser::limitFor(double error) const
{
    Effect limit{};
    limit.fill(std::max(error * error, worstOf(m_floor)));
    return limit;
}

Chooser::Tally Chooser::shedBytes(const Effect& limit) const
{
    constexpr std::size_t kHeadStarts = 8;
    const auto fits = [&](const Tally::Score& score) { return score.fits(limit); };
    const auto merit = [](const Tally& tally) {
        return std::pair(tally.score().cost.first, worstOf(tally.score().error));
    };
    const Tally widest(*this, m_units.all(true));
    Tally best = widest;
    for (const std::vector<std::size_t>& ranking : m_rankings) {
        const auto filled = [&](const Move& first) {
            Tally tally = widest;
            tally.attempt(first, fits);
            for (const std::size_t unit : ranking)
                tally.attempt({unit}, fits);
            best = merit(tally) < merit(best) ? tally : best;
            return tally.assignment();
        };
        // A heavy unit that found no room may be worth more than all the light ones that took it.
        const Assignment greedy = filled({});
        std::vector<std::size_t> left;
        std::copy_if(ranking.begin(), ranking.end(), std::back_inserter(left), [&](auto unit) { return greedy[unit]; });
        std::stable_sort(left.begin(), left.end(),
                         [&](auto a, auto b) { return m_units[a].savedBytes > m_units[b].savedBytes; });
        for (std::size_t rank = 0; rank < std::min(kHeadStarts, left.size()); ++rank)
            filled({left[rank]});
    }
    return best;
}

Assignment Chooser::shedWork(Tally tally, const Effect& limit) const
{
    for (Assignment before; std::exchange(before, tally.assignment()) != tally.assignment();) {
        std::vector<std::pair<double, const Move*>> ranked;
        const Tally::Score now = tally.score();
        for (const Move& move : m_moves) {
            const Tally::Score after = tally.preview(move);
            if (const std::int64_t spared = now.cost.second - after.cost.second; spared >= 0 && after.fits(limit))
                ranked.emplace_back((worstOf(after.error) - worstOf(now.error)) / (static_cast<double>(spared) + 0.5),
                                    &move);
        }
        std::sort(ranked.begin(), ranked.end());
        for (const auto& [rate, move] : ranked) {
            const Cost cost = tally.score().cost;
            tally.attempt(*move, [&](const Tally::Score& score) { return score.fits(limit) && score.cost <= cost; });
        }
    }
    return tally.assignment();
}

Assignment Chooser::within(double error) const
{
    const Effect limit = limitFor(error);
    return Tally(*this, m_smallest).score().fits(limit) ? m_smallest : shedWork(shedBytes(limit), limit);
}

Assignment Chooser::ofSize(std::uint64_t bytes) const
{
    constexpr int kHalvings = 20;
    constexpr double kForLessWork = 1.005; // of the error, which no run could tell from chance
    if (m_units.bytesUnder(m_smallest) > bytes)
        return m_smallest;
    if (m_units.bytesUnder(m_units.all(true)) <= bytes)
        return m_units.all(true);

    double tooTight = 1e-12;
    double enough = std::sqrt(static_cast<double>(m_effects.size()) + 1); // no term exceeds 1
    for (int halving = 0; halving < kHalvings; ++halving) {
        const double middle = std::sqrt(tooTight * enough);
        (shedBytes(limitFor(middle)).score().cost.first <= bytes ? enough : tooTight) = middle;
    }
    const Tally tally = shedBytes(limitFor(enough));
    return shedWork(tally, limitFor(std::sqrt(std::max(0.0, worstOf(tally.score().error))) * kForLessWork));
}

Chooser::Cost Chooser::costOf(const Assignment& assignment) const
{
    return Tally(*this, assignment).score().cost;
}

std::vector<std::string> Chooser::reasonsFor(const Assignment& assignment, DType target) const
{
    constexpr double kNegligible = 1e-4; // of the plan's squared error
    Tally tally(*this, assignment);
    const Tally::Score now = tally.score();
    std::vector<std::string> reasons(assignment.size());
    for (std::size_t unit = 0; unit < assignment.size(); ++unit) {
        if (!assignment[unit] || !isFree(unit))
            continue;
        Tally::Score after = tally.preview({unit});
        std::transform(after.error.begin(), after.error.end(), now.error.begin(), after.error.begin(), std::minus());
        const double added = worstOf(after.error);
        if (added > kNegligible * worstOf(now.error) || (added > 0 && after.cost < now.cost))
            reasons[unit] =
                fmt::format("{} would add an error of about {}", dtypeName(target), errorText(std::sqrt(added)));
        else if (after.cost > now.cost)
            reasons[unit] = fmt::format("lies between wide modules; {} would only add casts", dtypeName(target));
        else
            reasons[unit] = "nothing in it needs fp32, by the estimate";
    }
    return reasons;
}

} // namespace halfwise
