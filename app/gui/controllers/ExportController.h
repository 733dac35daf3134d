#pragma once

#include "app/gui/controllers/Controller.h"
#include "app/jobs/exporting/ExportJob.h"

namespace halfwise {

/// Exports the open model under the current plan, to a file or as Python on the clipboard.
class ExportController : public Controller
{
    Q_OBJECT

public:
    using Controller::Controller;

    /// Starts an export. If damaged weights or fixed shapes stop it, a message offers to export anyway.
    void exportTo(const ExportOptions& chosen);
    /// Copies Python that applies the current plan to the clipboard. Given an optimiser, it includes a training step.
    void copyAsPython(const std::optional<OptimizerSettings>& optimizer);

private:
    /// Tells the user how an export has ended.
    void report(ExportOptions chosen, const ExportResult& result);
    /// Returns a message's button that starts the export again with these choices.
    Message::Action retry(const QString& name, const ExportOptions& chosen);
};

} // namespace halfwise
