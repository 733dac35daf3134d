// halfwise: the command line, which also starts the window.

#include "app/cli/CommandList.h"
#include "app/cli/Help.h"
#include "app/cli/Terminal.h"

#include <CLI/CLI.hpp>

namespace halfwise {
namespace {

int dispatch(int argc, char** argv)
{
    Arguments arguments;
    Command chosen = windowCommand;
    CLI::App app("Halfwise shows where a PyTorch model breaks in low precision.", "halfwise");
    app.set_version_flag("--version", "halfwise " HALFWISE_VERSION);
    addWindowOptions(app, arguments);
    addCommands(app, arguments, chosen);
    app.require_subcommand(0, 1);
    app.footer(examplesFor({}));

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        const auto named = app.get_subcommands();
        throw badInput("{}\nSee 'halfwise {}--help'.", error.what(), named.empty() ? "" : named[0]->get_name() + " ");
    }
    arguments.namesPipeline = !arguments.model.component.empty();
    if (arguments.engine.empty()) // a remote engine looks into its own folders
        arguments.model = withinPipeline(arguments.model);
    else if (chosen != windowCommand && !app.get_subcommands().at(0)->get_option_no_throw("--engine"))
        throw badInput("'halfwise {}' does not take --engine. Run it on the machine that has the model.",
                       app.get_subcommands()[0]->get_name());
    return chosen(arguments);
}

/// Runs the command. A failed write to standard output outranks any other error, or a script would trust cut-off text.
int dispatchAndFlush(int argc, char** argv)
{
    try {
        const int status = dispatch(argc, argv);
        flushStandardOutput();
        return status;
    } catch (const std::bad_alloc&) {
        throw systemFailure("There is not enough memory. Free some, or raise the limit on it, and try again.");
    } catch (const std::exception&) {
        flushStandardOutput();
        throw;
    }
}

void printFailure(const std::exception& failure)
{
    try {
        printLines(stderr, std::string("halfwise: ") + failure.what(), Tone::Bad);
    } catch (const std::system_error&) { // standard error cannot be written either, so the status alone tells
    }
}

} // namespace
} // namespace halfwise

int main(int argc, char** argv)
{
    using halfwise::Error;
    halfwise::guardStandardStreams();
    try {
        return halfwise::dispatchAndFlush(argc, argv);
    } catch (const std::exception& failure) {
        const auto* error = dynamic_cast<const Error*>(&failure);
        halfwise::printFailure(failure);
        return static_cast<int>(error ? error->kind() : Error::Kind::System);
    }
}
