#pragma once

#include "core/graph/Program.h"
#include "core/report/SearchReport.h"
#include "core/search/Probe.h"
#include "core/search/Units.h"

namespace halfwise {

/// Knows which units of a search cannot be in the target dtype, and estimates the outputs' error for any assignment of
/// the others. A value is rounded once, in the first half-precision unit on its way from where it is made to where it
/// is used. Roundings are taken as independent, so their squared effects add up.
class ErrorModel
{
public:
    /// The roundings that happen if the unit `narrow` is in the target dtype and all units of `wide` are in fp32.
    struct Term {
        std::vector<std::size_t> wide;
        std::size_t narrow = 0;
        Effect effect{};
        double unseen = 0; ///< The summed squared errors of roundings that have no gradient or lead to a choice.
    };

    ErrorModel(const Units& units, const SearchGoal& goal);

    /// Adds one batch's probe. `narrow` is the program with everything in the target dtype, which shows what the
    /// model's code keeps in fp32.
    void add(const Program& reference, const Program& narrow, const Probe& probe);
    /// Marks a unit as needing fp32, for the given reason. Returns false if it was marked before, or is pinned.
    bool require(std::size_t unit, std::string reason);
    /// Marks every unit that receives an attention mask as needing fp32. Returns false if that marks no further unit.
    bool requireMaskCarriers();
    /// Calibrates the estimates by a run of `assignment`. Any `measured` error beyond the estimate is put down to the
    /// roundings that have no gradient or lead to a choice.
    void attribute(const Assignment& assignment, double measured);

    const Units& units() const { return m_units; }
    const std::vector<Term>& terms() const { return m_terms; }
    Effect effectOf(const Term& term) const;
    double estimate(const Assignment& assignment) const;
    /// Returns why a unit needs fp32, or an empty string. A pinned unit may have a reason too, and keeps its dtype.
    const std::string& need(std::size_t unit) const { return m_needs[unit].reason; }
    std::size_t operationsIn(std::size_t unit) const { return m_operations[unit]; }
    /// Returns, for each neighbour of `unit`, how many floating tensors pass between the two units. Each needs a cast
    /// if their dtypes differ.
    const std::map<std::size_t, std::size_t>& crossingsOf(std::size_t unit) const { return m_crossings[unit]; }

private:
    struct Need {
        std::string reason;
        double peak = 0;
    };

    /// The operation and the search units that a tensor's values came from.
    struct Lineage {
        std::vector<std::size_t> units; ///< The units that made or passed on the values, sorted.
        std::string maker;
        bool staysWide = false; ///< True if the model's code keeps the values in fp32 even in a half module.
    };

    void addOperation(const Step& step, const Step* counterpart, Probe::Work work, const Probe& probe,
                      std::vector<Lineage>& lineages);
    void addBoundary(const Step& step, const Probe& probe, std::vector<Lineage>& lineages);
    void addTerm(const std::vector<std::size_t>& wide, std::size_t narrow, const ProbedValue& rounding);
    void checkRange(std::size_t unit, double peak, double headroom, std::string_view verb, std::string_view place);
    static bool isActive(const Term& term, const Assignment& assignment);

    const Units& m_units;
    SearchGoal m_goal;
    std::size_t m_batches = 0;
    double m_unseenWeight = 0;
    std::vector<Term> m_terms; ///< The terms of the error estimate, each summed over the probed batches.
    std::map<std::pair<std::vector<std::size_t>, std::size_t>, std::size_t> m_termIndex;
    std::vector<Need> m_needs;
    std::set<std::size_t> m_maskCarriers;
    std::vector<std::size_t> m_operations;
    std::vector<std::map<std::size_t, std::size_t>> m_crossings;
};

} // namespace halfwise
