#pragma once

#include "app/jobs/Job.h"
#include "core/report/record/Record.h"

namespace halfwise {

struct WatchRequest {
    std::vector<std::string> command;
    std::filesystem::path record; ///< Empty for none. A snapshot goes beside it, or else into the working folder.
    std::size_t every = 1;
    bool stopsOnFault = false;
    bool printsToStderr = false; ///< True to send the program's standard output to standard error.
    bool keepsEveryStep = false; ///< True if the report is to have each step's summary, however long the run.
    /// Returns the plan for the program's models, or is empty to leave them alone. It may throw a bad-input error.
    std::function<Plan(const ModuleTree&)> planFor;

    std::function<void()> onStart;                  ///< Called once the program runs and the record exists.
    std::function<void(const Finding&)> onFinding;  ///< Called once for each error or warning, soon after it shows.
    std::function<void(const std::string&)> onNews; ///< Called with a sentence, such as where the snapshot is.
};

struct WatchResult {
    Record::Heading heading;
    TrainingReport report;
    std::exception_ptr failure; ///< Why the record could not be written or the plan not applied, or null.
};

/// Runs a program under the probe until it ends. Throws only if the program has not been started. Call it before the
/// process has any other thread, since it takes over the signals.
WatchResult watchJob(const WatchRequest& request);

} // namespace halfwise
