#include "core/training/Gradients.h"

#include "core/training/Origins.h"

#include <numeric>

namespace halfwise {
namespace {

/// Finds the reference's gradient for a site of the plan.
class ReferenceSites
{
public:
    ReferenceSites(const MeasuredPass& pass, const BackwardMeasurement* reference) : m_pass(pass)
    {
        for (std::size_t index = 0; reference && index < reference->size(); ++index) {
            const GradientSite& site = (*reference)[index];
            m_sites[keyOf(site, site.step)] = &site.values;
        }
    }

    const Statistics* of(const GradientSite& site) const
    {
        if (m_sites.empty())
            return nullptr;
        const std::optional<std::size_t> step =
            site.step < m_pass.steps.size() ? (*m_pass.counterparts)[site.step] : m_pass.referenceSteps->size();
        const auto counterpart = step || site.parameter ? m_sites.find(keyOf(site, step.value_or(0))) : m_sites.end();
        return counterpart != m_sites.end() && counterpart->second->count == site.values.count ? counterpart->second
                                                                                               : nullptr;
    }

private:
    using Key = std::tuple<bool, bool, std::size_t, std::size_t>;

    static Key keyOf(const GradientSite& site, std::size_t step)
    {
        return site.parameter ? Key{true, false, *site.parameter, 0} : Key{false, site.isIncoming, step, site.operand};
    }

    const MeasuredPass& m_pass;
    std::map<Key, const Statistics*> m_sites;
};

/// What flushed in the sites of one profile, as weighted sums of the shares of their squares.
struct Flush {
    double whole = 0;
    double lost = 0;
    double made = 0; ///< the part of `lost` that the site's own dtype explains
    double worst = 0;
    GradientFault fault;
};

class Comparer
{
public:
    Comparer(const ModuleTree& tree, const Program& program, double scale)
        : m_tree(tree), m_program(program), m_modules(modulesByStep(program)), m_scale(scale)
    {
        m_result.modules.resize(tree.modules().size());
    }

    /// Sites come in the order of the backward pass. `truth` was multiplied by `truthScale`.
    void add(const GradientSite& site, const Statistics* counterpart, const Statistics* truth, double truthScale)
    {
        const GradientFault place = placeOf(site);
        ModuleTraining& module = m_result.modules[place.module];
        GradientProfile& profile = site.parameter ? module.parameters : module.activations;
        const Statistics& values = site.values;
        profile.merge({site.dtype, values.count, values.zeros, values.infinities, values.nans, values.absMax(), 0, 0, 0,
                       ExponentHistogram::of(values.exponents)});
        if (counterpart)
            profile.referenceExponents.merge(ExponentHistogram::of(counterpart->exponents));
        else if (truth) // the reference has no cast here
            addUnscaled(profile.referenceExponents, *truth);

        if (truth && values.allFinite())
            addFlush(site, *truth, truthScale, place, profile);
        if (site.cancelled > 0) {
            GradientFault& fault = m_result.cancellations.emplace_back(place);
            fault.count = site.cancelled;
            fault.size = std::min(1.0, static_cast<double>(site.cancelled) / static_cast<double>(values.count));
        }
    }

    void blame(const GradientSite& site, const Statistics* truth, double truthScale)
    {
        GradientFault& fault = m_result.firstNonFinite.emplace(site.isIncoming ? placeOfSum(site) : placeOf(site));
        fault.count = site.values.count - site.values.finite();
        fault.step = site.step;
        fault.isNan = site.values.infinities == 0;
        fault.size = truth ? truth->absMax() / truthScale * m_scale : 0;
    }

    /// What a loss function does in a wide dtype is no part of any module.
    bool belongsToModule(const GradientSite& site) const
    {
        const bool isOfLoss = site.step >= m_program.steps.size() || m_program.steps[site.step].call == 0;
        return site.parameter || (!site.isIncoming && (!isOfLoss || isHalf(site.dtype)));
    }

    GradientComparison finish()
    {
        for (const auto& [profile, flush] : m_flushes) {
            profile->flushedNorm = flush.whole > 0 ? std::sqrt(flush.lost / flush.whole) : 0;
            if (profile->flushedNorm <= kNotableFlushedShare)
                continue;
            if (std::sqrt(flush.made / flush.whole) <= kNotableFlushedShare) {
                m_result.starved.push_back(flush.fault.module);
                continue;
            }
            m_result.underflows.push_back(flush.fault);
            m_result.underflows.back().count = profile->flushed;
            m_result.underflows.back().size = profile->flushedNorm;
        }
        return std::move(m_result);
    }

private:
    GradientFault placeOf(const GradientSite& site) const
    {
        const std::size_t module = site.parameter ? m_tree.ownerOf(*site.parameter) : m_modules[site.step];
        if (site.step >= m_program.steps.size())
            return {module, "loss", {}, site.dtype};
        return {module, m_program.steps[site.step].operatorName(), m_program.steps[site.step].source, site.dtype};
    }

    GradientFault placeOfSum(const GradientSite& site) const
    {
        const std::vector<std::size_t>& results = m_program.steps[site.step].results;
        const auto [index, isFork] = results.empty()
                                         ? Use{site.step, false}
                                         : nextUse(m_program, results[std::min(site.operand, results.size() - 1)]);
        const Step& user = m_program.steps[index];
        const std::size_t module = user.kind == Step::Kind::Enter ? user.caller : m_modules[index];
        return {module, isFork ? "sum" : user.operatorName(), user.source, site.dtype};
    }

    void addUnscaled(ExponentHistogram& exponents, const Statistics& scaled) const
    {
        ExponentHistogram more = ExponentHistogram::of(scaled.exponents);
        more.first -= m_scale > 0 ? std::ilogb(m_scale) : 0;
        exponents.merge(more);
    }

    void addFlush(const GradientSite& site, const Statistics& truth, double truthScale, const GradientFault& place,
                  GradientProfile& profile)
    {
        // Two runs drift apart, and their ReLUs then let other values through. So zeros that the reference lacks count
        // only as far as the dtype explains them, unless gradients further on have flushed.
        const ExponentHistogram exponents = ExponentHistogram::of(truth.exponents);
        const std::uint64_t excess = site.values.zeros - std::min(site.values.zeros, truth.zeros);
        const double threshold = limitsOf(site.dtype).smallestSubnormal / m_scale * truthScale;
        const std::uint64_t made = std::min(excess, exponents.below(threshold));
        const std::uint64_t flushed = m_hasFlushed ? excess : made;
        profile.compared += truth.count - truth.zeros;
        profile.flushed += flushed;

        const auto [entry, isNew] = m_places.try_emplace(&profile, m_flushes.size());
        if (isNew)
            m_flushes.push_back({&profile, {.fault = place}});
        Flush& flush = m_flushes[entry->second].second;
        // Along a chain of operations, sizes say nothing: a mean turns one gradient of 1 into a million tiny ones.
        const double weight = site.parameter ? truth.squares : static_cast<double>(truth.count - truth.zeros);
        const double madeShare = exponents.squaresOfSmallest(made);
        flush.whole += weight;
        flush.lost += weight * exponents.squaresOfSmallest(flushed);
        flush.made += weight * madeShare;
        if (weight * madeShare > flush.worst) {
            flush.worst = weight * madeShare;
            flush.fault = place;
        }
        // The gradient before a cast is exact, whereas the reference's weights have drifted from the plan's.
        m_hasFlushed = m_hasFlushed || (!site.parameter && std::sqrt(madeShare) > kNotableFlushedShare);
    }

    const ModuleTree& m_tree;
    const Program& m_program;
    std::vector<std::size_t> m_modules; ///< by step
    double m_scale;
    GradientComparison m_result;
    std::vector<std::pair<GradientProfile*, Flush>> m_flushes;
    std::map<const GradientProfile*, std::size_t> m_places; ///< in `m_flushes`
    bool m_hasFlushed = false;
};

} // namespace

double gradientNorm(const BackwardMeasurement& sites, double scale)
{
    double squares = 0;
    for (const GradientSite& site : sites) {
        if (site.parameter)
            squares += site.values.nans > 0         ? std::numeric_limits<double>::quiet_NaN()
                       : site.values.infinities > 0 ? Statistics::kInfinity
                                                    : site.values.squares;
    }
    return std::sqrt(squares) / scale;
}

bool areGradientsFinite(const BackwardMeasurement& sites)
{
    return std::all_of(sites.begin(), sites.end(),
                       [](const GradientSite& site) { return !site.parameter || site.isFinite(); });
}

GradientComparison compareGradients(const ModuleTree& tree, const MeasuredPass& pass, const BackwardMeasurement& sites,
                                    const BackwardMeasurement* reference, double scale, ScaleAdvisor& advisor)
{
    std::vector<std::size_t> order(sites.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return sites[a].step > sites[b].step; });
    const GradientSite* origin = originOfNonFiniteGradients(pass.program, sites);

    const bool allFinite = areGradientsFinite(sites);
    const ReferenceSites counterparts(pass, reference);
    Comparer comparer(tree, pass.program, scale);
    for (const std::size_t index : order) {
        const GradientSite& site = sites[index];
        const Statistics* counterpart = counterparts.of(site);
        // Nothing is computed from a parameter's gradient, so its zeros reach no other module.
        const bool isExact = site.beforeCast && site.beforeCast->allFinite() && scale > 0;
        const Statistics* truth = isExact                                   ? &*site.beforeCast
                                  : counterpart && counterpart->allFinite() ? counterpart
                                                                            : nullptr;
        if (comparer.belongsToModule(site))
            comparer.add(site, counterpart, truth, isExact ? scale : 1);
        if (&site == origin)
            comparer.blame(site, truth, isExact ? scale : 1);
        if (site.dtype != DType::Fp16)
            continue;
        advisor.noteFp16();
        if (truth || allFinite)
            advisor.add(truth ? *truth : site.values, truth && !isExact ? 1 : scale, reference && !site.isIncoming);
    }
    return comparer.finish();
}

std::optional<GradientFault> firstNonFiniteGradient(const ModuleTree& tree, const Program& program,
                                                    const BackwardMeasurement& sites)
{
    const GradientSite* origin = originOfNonFiniteGradients(program, sites);
    if (!origin)
        return std::nullopt;
    Comparer comparer(tree, program, 1);
    comparer.blame(*origin, nullptr, 1);
    return comparer.finish().firstNonFinite;
}

} // namespace halfwise
