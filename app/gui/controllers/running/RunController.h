#pragma once

#include "app/gui/controllers/Controller.h"

namespace halfwise {

/// Runs the open model under the current plan. A prediction shows first, and the live model then confirms it.
class RunController : public Controller
{
    Q_OBJECT

public:
    explicit RunController(const Context& context);

    /// Returns run options that turn on every measurement that the window displays.
    static RunOptions optionsFor(const RunSettings& settings)
    {
        return {.settings = settings, .ownErrors = true, .details = true};
    }

    void run() { start(JobQueue::Kind::Run); }
    /// Starts a run that the user has not asked for. It leaves the window's current tab and message as they are.
    void runAutomatically() { start(JobQueue::Kind::AutomaticRun); }
    /// Adds a fix's rules to the plan as one undo step, and runs the model.
    void applyFix(const Fix& fix);

signals:
    void started();

private:
    void start(JobQueue::Kind kind);
};

} // namespace halfwise
