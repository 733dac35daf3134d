#pragma once

#include "app/process/ChildProcess.h"

namespace halfwise {

/// A running script of the set-up, which has called `serve_parent` in installer/reporting.sh. Its lines of progress and
/// its failure are taken out of its standard error, and the other lines are passed on.
class SetUpScript : private ChildProcess
{
public:
    explicit SetUpScript(const std::vector<std::string>& command);

    /// Waits for the script and all its processes to end. Throws if it fails or is cancelled.
    void run(const Progress& progress);

private:
    void noteDiagnostics(std::string_view text) override;
    void readLine(std::string_view line);
    void show(double fraction, const std::string& stage) const;

    Progress m_progress;
    std::string m_unfinishedLine;
    double m_fraction = -1;
    std::string m_stage = "Setting up";
    std::string m_failure;
};

} // namespace halfwise
