#pragma once

#include "core/graph/Program.h"
#include "core/report/SearchReport.h"
#include "core/search/Probe.h"
#include "core/search/Units.h"

namespace halfwise {

/// Which units cannot be narrow, and an estimate of the outputs' error for any choice among the others.
///
/// A value is rounded once: in the first narrow unit on its way from where it is made to where it is used. Roundings
/// are taken as independent, so their squared effects add up.
class ErrorModel
{
public:
    /// The roundings that happen if `narrow` is, and all of `wide` are not.
    struct Term {
        std::vector<std::size_t> wide;
        std::size_t narrow = 0;
        Effect effect{};
        double unseen = 0; ///< the squared relative errors of those whose effect gradients may miss
    };

    ErrorModel(const Units& units, const SearchGoal& goal);

    /// `narrow` is the program with everything in the target, which knows what the model's code keeps in fp32.
    void add(const Program& reference, const Program& narrow, const Probe& probe);
    /// False if it was required before, or is pinned.
    bool require(std::size_t unit, std::string reason);
    /// Requires every unit that a mask passes into. False if that is none more.
    bool requireMaskCarriers();
    /// Puts down what a run had beyond the estimate to the roundings whose effect gradients may miss.
    void attribute(const Choice& choice, double measured);

    const Units& units() const { return m_units; }
    const std::vector<Term>& terms() const { return m_terms; }
    Effect effectOf(const Term& term) const;
    double estimate(const Choice& choice) const;
    /// Why a unit cannot be narrow. Empty if it can. A pinned one may have a reason too, and stays all the same.
    const std::string& need(std::size_t unit) const { return m_needs[unit].reason; }
    std::size_t operationsIn(std::size_t unit) const { return m_operations[unit]; }
    /// By neighbour: the floating tensors that cross between the two, each a cast if their dtypes differ.
    const std::map<std::size_t, std::size_t>& crossingsOf(std::size_t unit) const { return m_crossings[unit]; }

private:
    struct Need {
        std::string reason;
        double peak = 0;
    };

    /// How a slot's values came to be where they are.
    struct Course {
        std::vector<std::size_t> units; ///< that made or held them, sorted
        std::string maker;
        bool staysWide = false; ///< the model's code has them in fp32 even where their module is narrow
    };

    void addOperation(const Step& step, const Step* twin, Probe::Work work, const Probe& probe,
                      std::vector<Course>& courses);
    void addBoundary(const Step& step, const Probe& probe, std::vector<Course>& courses);
    void addTerm(const std::vector<std::size_t>& wide, std::size_t narrow, const ProbedValue& rounding);
    void checkRange(std::size_t unit, double peak, double headroom, std::string_view verb, std::string_view place);
    static bool isActive(const Term& term, const Choice& choice);

    const Units& m_units;
    SearchGoal m_goal;
    std::size_t m_batches = 0;
    double m_unseenWeight = 0;
    std::vector<Term> m_terms; ///< summed over batches
    std::map<std::pair<std::vector<std::size_t>, std::size_t>, std::size_t> m_termIndex;
    std::vector<Need> m_needs;
    std::set<std::size_t> m_maskCarriers;
    std::vector<std::size_t> m_operations;
    std::vector<std::map<std::size_t, std::size_t>> m_crossings;
};

} // namespace halfwise
