#pragma once

#include "app/jobs/Job.h"

namespace halfwise {

using SearchResult = JobResult<SearchReport>;

/// Searches for the plan that best meets the goal, and keeps what the input's plan pins. `onCandidate` receives each
/// plan that is tried. If the model has a source, the chosen plan is judged by a verified run, and by an evaluation
/// if the goal has a measure.
SearchResult searchJob(Engines& engines, const JobInput& input, const SearchOptions& options, const Progress& progress,
                       const CandidateListener& onCandidate = {});

} // namespace halfwise
