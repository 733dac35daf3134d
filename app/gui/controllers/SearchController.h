#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Searches for a plan that meets a goal.
class SearchController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Starts a search. The current plan changes only through `adopt`, and a cancelled search keeps its candidates.
    /// Throws if the run settings have no reference.
    void search(const SearchGoal& goal);
    /// Makes the search's candidate at this index the current plan.
    void adopt(std::size_t candidate);
};

} // namespace halfwise
