#pragma once

#include "core/analysis/OutputAnalysis.h"

namespace halfwise {

/// A choice that differs from the reference's, with what comes of it in one pass.
struct ChangedChoice {
    const MeasuredChoice* measured;
    std::set<std::size_t> readers;    ///< the steps at which it gets back into floating values
    std::vector<std::string> outputs; ///< the integer outputs that depend on it and have changed
    bool stopsThePass = false;        ///< the operation that PyTorch refused depends on it
    bool isNotable = false;           ///< false for a slight change that does no visible harm
};

/// Those whose steps read nothing that is `spoilt` by an earlier error, and that more than a branch depends on.
std::vector<ChangedChoice> findChangedChoices(const MeasuredPass& pass, const std::vector<bool>& spoilt);

/// Sums up the changed choices over the batches, by module and line.
class ChoiceAnalysis
{
public:
    struct Place {
        Step step;
        std::size_t index = 0;
        IntegerDifference difference;
        std::set<std::string> outputs;
        std::string refusal;
        Edits edits;
        bool isNotable = false;
        ChoiceKind kind = ChoiceKind::Index;
        bool isOnlyReordered = true; ///< for a top k

        bool wraps() const { return kind == ChoiceKind::Cast && difference.wrapped > 0; }
        Severity severity(const OutputAnalysis& all) const;
        std::string message(const OutputAnalysis& all) const;
    };

    /// Counts all of the pass's choices, changed or not.
    void count(const MeasuredPass& pass);
    void report(const MeasuredPass& pass, const ChangedChoice& choice, const Edits& edits);
    /// Those that were reported, in the order of execution.
    std::vector<Place> places() const;

private:
    Place& placeOf(const MeasuredPass& pass, std::size_t step);

    std::map<std::tuple<std::size_t, std::string_view, std::string_view>, Place> m_places;
};

} // namespace halfwise
