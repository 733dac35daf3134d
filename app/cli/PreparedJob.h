#pragma once

#include "app/cli/Commands.h"
#include "app/cli/Terminal.h"
#include "app/jobs/exporting/SaveJob.h"

namespace halfwise {

/// Throws if a file that the command would write is one that it reads, is written twice, or cannot be written.
/// `inputs` holds what the command reads beyond the files that its arguments name.
void checkOutputPaths(const Arguments& arguments, InputFiles inputs = {});

/// Writes the files that --report and --csv name, if they were given.
void saveReports(const Arguments& arguments, const HtmlReport& report);

/// The open model and the plan that a command line names. The constructor refuses bad arguments before the model runs.
struct PreparedJob {
    PreparedJob(const Arguments& arguments, const Progress& progress);

    /// Gives a plan that rounds by GPTQ its codes, so that it names its samples wherever it is saved.
    void calibrate(const Progress& progress);

    Engines engines;
    JobInput input;
    RunSettings settings;
    std::vector<std::string> notes; ///< Sentences for the report on where the model and its plan came from.
};

} // namespace halfwise
