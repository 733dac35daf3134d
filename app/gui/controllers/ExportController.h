#pragma once

#include "app/gui/controllers/Controller.h"
#include "app/jobs/ExportJob.h"

namespace halfwise {

/// Exports the open model under the current plan, to a file or as Python on the clipboard.
class ExportController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Starts an export with the choices of the export dialog. If a risk stops it, the message offers to export anyway.
    void exportTo(const ExportOptions& chosen);
    /// Copies code that applies the plan. Given an optimiser, the code also has a training step.
    void copyAsPython(const std::optional<SnippetOptimizer>& optimizer);

private:
    /// Tells the user how an export has ended.
    void report(ExportOptions chosen, const ExportResult& result);
    /// Returns a message's button that starts the export again with these choices.
    Message::Action retry(const QString& name, const ExportOptions& chosen);
};

} // namespace halfwise
