#include "app/cli/PreparedJob.h"
#include "app/cli/Terminal.h"
#include "app/jobs/LowBitJobs.h"
#include "app/process/ForegroundProcess.h"
#include "app/process/Installation.h"
#include "app/process/SetUp.h"

#include <fmt/chrono.h>

namespace halfwise {
namespace {

bool hasPlan(const Arguments& arguments)
{
    return !arguments.planFile.empty() || !arguments.presets.empty() || !arguments.rules.empty() ||
           !arguments.autocast.empty() || !arguments.noAutocast.empty();
}

/// Prints while the program runs. A standard error that cannot be written must not end the watching.
void printAside(const std::function<void()>& print)
{
    try {
        print();
    } catch (const std::system_error&) {
    }
}

} // namespace

int watchCommand(const Arguments& arguments)
{
    refuseFormats(arguments.plan(), "Watching");
    for (const Preset& preset : arguments.presets)
        refuseFormats({{{"*", preset.whole.value_or(DType::Fp32)}}}, "Watching");
    if (const Plan plan = arguments.plan(); !arguments.noAutocast.empty() && !plan.autocast)
        throw badInput("--no-autocast takes modules out of the plan's autocast, and the plan has none. Add --autocast, "
                       "with the dtype of the program's own.");
    checkOutputPaths(arguments);
    WatchRequest request = arguments.watch;
    request.record = arguments.record;
    request.printsToStderr = request.keepsEveryStep = arguments.style.json;
    if (hasPlan(arguments))
        request.planFor = [&arguments](const ModuleTree& tree) {
            Arguments unchecked = arguments; // a match may be meant for a model that has not been called yet
            unchecked.noAutocast.clear();
            Plan plan = unchecked.plan(&tree);
            plan.leaveAutocast(arguments.noAutocast);
            return plan;
        };
    request.onFinding = [](const Finding& finding) {
        printAside([&] { printFinding(stderr, fmt::format("halfwise {}", severityName(finding.severity)), finding); });
    };
    request.onNews = [](const std::string& news) {
        printAside([&] { printLines(stderr, "halfwise: " + printable(news), Tone::Strong); });
    };
    if (arguments.showsWindow) {
        requireWindow();
        if (request.record.empty())
            request.record = fmt::format("halfwise-{:%Y%m%d-%H%M%S}.h5", fmt::localtime(std::time(nullptr)));
        request.onStart = [&] {
            if (arguments.record.empty())
                request.onNews(fmt::format("The window follows the record {}.", request.record.string()));
            startDetached({programPath("halfwise-gui"), "--", request.record});
        };
    }

    const bool usesOwnPython = !request.command.empty() && request.command[0].ends_with("halfwise-python");
    provide(usesOwnPython ? Part::Engine : Part::Probe, ProgressLine(ProgressLine::Signals::Untouched).progress());
    const WatchResult result = watchJob(request);
    try {
        if (result.failure)
            std::rethrow_exception(result.failure);
    } catch (const Error& error) {
        if (error.kind() != Error::Kind::BadInput || !result.report.steps.empty())
            printReport(result.report, arguments.style);
        throw;
    }
    return printReport(result.report, arguments.style);
}

} // namespace halfwise
