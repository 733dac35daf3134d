#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

using SearchResult = JobResult<SearchReport>;

/// Searches for the plan that best meets the goal, and keeps what the input's plan pins. `onCandidate` receives each
/// plan that is tried. With `verifies`, the chosen plan only counts if the live model agrees with its run.
SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, bool verifies,
                       const Progress& progress, const CandidateListener& onCandidate = {});

} // namespace halfwise
