#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Searches for a plan that meets a goal, or makes the estimates by which the user chooses formats.
class SearchController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Starts a search for a plan that meets `goal`, without changing the current plan. A cancelled search keeps the
    /// plans tried so far. A size that 16 bits cannot reach is taken as a low-bit budget. Throws if the run settings
    /// turn the reference pass off.
    void search(SearchGoal goal);
    /// Makes the one of `SearchState::candidates` at this index the current plan.
    void adopt(std::size_t candidate);
    /// Starts estimating the harm of the usual formats, and those of the lanes, in each linear layer.
    void estimateHarms();

signals:
    void started(const halfwise::SearchGoal& goal);
};

} // namespace halfwise
